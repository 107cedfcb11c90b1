"""Cameras with certificates, and with logins by a digest."""

import base64
import hashlib
import io
import re
import socket
import socketserver
import ssl
import threading
from contextlib import suppress
from datetime import datetime, timezone
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.request import parse_http_list, parse_keqv_list

import rig
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from PIL import Image

LOGIN = "alice:p@ss"


class SelfSigned:
    """As a camera makes it at its first start: for no real name, and by a clock that has not been set."""

    def __init__(self, file):
        key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=IPCamera")
        dates = (datetime(year, 1, 1, tzinfo=timezone.utc) for year in (2000, 2003))
        certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, *dates).sign(key, hashes.SHA256())
        pem = serialization.Encoding.PEM
        private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        file.write_bytes(private + certificate.public_bytes(pem))
        self.file, self.fingerprint = file, certificate.fingerprint(hashes.SHA256()).hex(":").upper()


class RtspsCamera(rig.RtspCamera):
    """Its viewers come over TLS, and log in by MediaMTX's own digest."""

    def __init__(self, video, folder, certificate):
        super().__init__(video, folder, keyframes=3)
        self.tls_port = rig.free_port()
        self.url = f"rtsps://admin:zq9@127.0.0.1:{self.tls_port}/live"
        self.settings = {
            **{"rtspEncryption": "optional", "rtspsAddress": f"127.0.0.1:{self.tls_port}"},
            **{"rtspServerKey": str(certificate), "rtspServerCert": str(certificate), "rtspAuthMethods": ["digest"]},
            "authInternalUsers": [
                {"user": "feeder", "pass": "feeder", "permissions": [{"action": "publish"}]},
                {"user": "admin", "pass": "zq9", "permissions": [{"action": "read"}]},
            ],
        }


def digest_is_right(given, algorithm, method, uri, nonce):
    """By RFC 7616, with or without a quality of protection."""

    def hashed(*parts):
        return hashlib.new(algorithm.replace("-", ""), ":".join(parts).encode()).hexdigest()

    x, (user, password) = parse_keqv_list(parse_http_list(given.removeprefix("Digest "))), LOGIN.split(":")
    protection = [x["nc"], x["cnonce"], x["qop"]] if "qop" in x else []
    return x["uri"] == uri and x["response"] == hashed(
        hashed(user, "cam", password), nonce, *protection, hashed(method, uri)
    )


class Sha256Rtsp(socketserver.ThreadingTCPServer):
    """Before an `RtspCamera`, which has no such digest. It asks as Hikvision's do, and each nonce serves twice."""

    daemon_threads = True

    def __init__(self, camera):
        super().__init__(("127.0.0.1", 0), _Sha256Session)
        self.camera, self.refused = camera, 0
        self.url = f"rtsp://{LOGIN}@127.0.0.1:{self.server_address[1]}/live"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Sha256Session(socketserver.StreamRequestHandler):
    def handle(self):
        basic, passed = base64.b64encode(f"admin:{self.server.camera.password}".encode()).decode(), 0
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.camera.port)) as camera:
            threading.Thread(target=self._answer, args=(camera,), daemon=True).start()
            while first := self.rfile.read(1):
                if first == b"$":
                    self.rfile.read(int.from_bytes(self.rfile.read(3)[1:], "big"))
                    continue
                request = (first + b"".join(iter(self.rfile.readline, b"\r\n"))).decode()
                given, nonce = re.search(r"Authorization: (.*)\r", request), str(passed // 2)
                if given and digest_is_right(given[1], "SHA-256", *request.split()[:2], nonce):
                    passed += 1
                    camera.sendall(request.replace(given[1], f"Basic {basic}").encode() + b"\r\n")
                    continue
                self.server.refused += bool(given and f'nonce="{nonce}"' in given[1])
                challenge = f'Digest realm="cam", nonce="{nonce}", algorithm="SHA-256", stale="FALSE"'
                number = re.search(r"CSeq: \d+", request)[0]
                self.wfile.write(f"RTSP/1.0 401 No\r\n{number}\r\nWWW-Authenticate: {challenge}\r\n\r\n".encode())

    def _answer(self, camera):
        with suppress(OSError):
            while part := camera.recv(65536):
                self.request.sendall(part)


def jpeg(colour, **options):
    Image.new("RGB", (64, 48), colour).save(file := io.BytesIO(), "JPEG", **options)
    return file.getvalue()


class WebCamera(ThreadingHTTPServer):
    """`/snap` gives what `take` returns, `/moved` redirects to `elsewhere`, and other paths are the folder's files."""

    def __init__(self, folder, login=None, certificate=None):
        """`login` is Basic, or the algorithm of a digest."""
        super().__init__(("127.0.0.1", 0), partial(_WebHandler, directory=folder))
        self.login, self.certificate, self.elsewhere = login, certificate, "/snap"
        self.take, self.requests, self.refused = partial(jpeg, (200, 30, 30)), [], 0
        self.url = f"http{'s' * bool(certificate)}://{LOGIN}@127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def finish_request(self, request, address):
        with suppress(OSError):
            if not self.certificate:
                return super().finish_request(request, address)
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(self.certificate)
            with context.wrap_socket(request, server_side=True) as secured:
                super().finish_request(secured, address)

    def __exit__(self, *error):
        self.shutdown()
        super().__exit__(*error)


class _WebHandler(SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        login, given = self.server.login, self.headers["Authorization"]
        if self.path == "/moved":
            self.reply(302, {"Location": self.server.elsewhere})
        elif login and not (given and self.is_right(given)):
            self.server.refused += bool(given)
            digest = f'Digest realm="cam", nonce="n", qop="auth", algorithm={login}'
            self.reply(401, {"WWW-Authenticate": f'{login} realm="cam"' if login in ("Basic", "NTLM") else digest})
        elif self.path.startswith("/snap"):
            picture = self.server.take()
            self.reply(200 if picture else 503, {"Content-Type": "image/jpeg"}, picture)
        elif wanted := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or ""):
            whole = Path(self.translate_path(self.path)).read_bytes()
            self.reply(206, {}, whole[int(wanted[1]) : int(wanted[2]) + 1])
        else:
            super().do_GET()

    def reply(self, status, headers, content=b""):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def is_right(self, given):
        if self.server.login == "Basic":
            return given == f"Basic {base64.b64encode(LOGIN.encode()).decode()}"
        return digest_is_right(given, self.server.login, "GET", self.path, "n")

    def log_message(self, *_):
        pass
