"""Real cameras and a real broker on loopback, and the product as a process."""

import base64
import hashlib
import http.client
import io
import json
import os
import re
import shutil
import signal
import socket
import socketserver
import subprocess
import threading
import time
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import urlencode

import psutil
import pytest
from forked import Forked
from helpers import ROOT, wait_for
from paho.mqtt.client import CallbackAPIVersion, Client
from PIL import Image

PASSWORD = "s3#cr@t%/zq9"
TOOLS = ROOT / ".tools/mediamtx/bin"
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_WORKERS = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
_PORTS = iter(range(20000 + _WORKER, 32768, _WORKERS))  # from 32768 on, Linux gives them to outgoing connections


def program(name):
    path = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], str(TOOLS), "/usr/sbin"]))
    return path or pytest.skip(f"{name} is not installed; .ci/run installs it")


def ffmpeg(*arguments):
    subprocess.run([program("ffmpeg"), "-v", "error", "-nostdin", "-y", *map(str, arguments)], check=True)


def free_port():
    """It stays free while its server is down, as it is none that the kernel or another test would hand out."""
    for port in _PORTS:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise OSError("The tests have used all their ports.")


class Daemon:
    def __init__(self, port=None):
        self.port, self._processes = port or free_port(), []

    def _spawn(self, *arguments, stdin=subprocess.DEVNULL):
        quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
        self._processes.append(subprocess.Popen(list(map(str, arguments)), stdin=stdin, **quiet))
        return self._processes[-1]

    def _listening(self):
        assert self._processes[0].poll() is None, "it did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def freeze(self):
        """It hangs, with its connections open."""
        for process in self._processes:
            process.send_signal(signal.SIGSTOP)

    def thaw(self):
        for process in self._processes:
            process.send_signal(signal.SIGCONT)

    def close(self):
        while self._processes:
            process = self._processes.pop(0)
            process.kill()
            process.wait()

    stop = close


class RtspCamera(Daemon):
    """MediaMTX, over TCP only and with a password, fed a video in a loop by ffmpeg."""

    def __init__(self, video, folder, password=PASSWORD, keyframes=10, port=None):
        super().__init__(port)
        self._programs, self._video, self._folder = (program("mediamtx"), program("ffmpeg")), video, folder
        self._keyframes, self.password, self.settings = keyframes, password, {}
        self.url = f"rtsp://admin:{password}@127.0.0.1:{self.port}/live"
        folder.mkdir(exist_ok=True)

    def prepare(self, size):
        if not (clip := self._folder / f"{size}.mp4").exists():
            encoding = ["-c:v", "libx264", "-preset", "ultrafast", "-g", self._keyframes, "-pix_fmt", "yuv420p"]
            ffmpeg("-i", self._video, "-s", size, *encoding, clip)
        return clip

    def start(self, size="64x48", at=0):
        """With no size, the video is sent as it is."""
        self._serve(
            "-re", "-stream_loop", -1, "-ss", at, "-i", self.prepare(size) if size else self._video, "-c", "copy"
        )

    def _serve(self, *feed, stdin=subprocess.DEVNULL):
        hashed = base64.b64encode(hashlib.sha256(self.password.encode()).digest()).decode()
        settings = {
            **dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False),
            **{"rtspAddress": f"127.0.0.1:{self.port}", "rtspTransports": ["tcp"], "paths": {"live": None}},
            **{"readTimeout": "600s", "writeTimeout": "600s"},  # so that it survives being frozen
            "authInternalUsers": [
                {"user": "feeder", "pass": "feeder", "permissions": [{"action": "publish"}]},
                {"user": "admin", "pass": f"sha256:{hashed}", "permissions": [{"action": "read"}]},
            ],
        }
        (self._folder / "mediamtx.yml").write_text(json.dumps(settings | self.settings))
        self._spawn(self._programs[0], self._folder / "mediamtx.yml")
        wait_for(self._listening)
        target = f"rtsp://feeder:feeder@127.0.0.1:{self.port}/live"
        return self._spawn(self._programs[1], *feed, "-f", "rtsp", "-rtsp_transport", "tcp", target, stdin=stdin)


class LossyRelay(socketserver.ThreadingTCPServer):
    """Passes on an `RtspCamera`, but leaves out the next RTP packet for which `lose(payload)` is true."""

    daemon_threads = True

    def __init__(self, camera):
        super().__init__(("127.0.0.1", 0), _Relayed)
        self.camera, self.lose = camera, None
        self.url = camera.url.replace(f":{camera.port}/", f":{self.server_address[1]}/")
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Relayed(socketserver.BaseRequestHandler):
    def handle(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.camera.port)) as camera:
            threading.Thread(target=self._answer, args=(camera,), daemon=True).start()
            while request := self.request.recv(65536):
                camera.sendall(request)

    def _answer(self, camera):
        with suppress(OSError), camera.makefile("rb") as answers:
            while part := answers.read(1):
                if part == b"$":  # then come a channel, a length, and a packet with a header of 12 bytes
                    part += answers.read(3)
                    part += answers.read(int.from_bytes(part[2:], "big"))
                    if part[1] == 0 and self.server.lose and self.server.lose(part[16:]):
                        self.server.lose = None
                        continue
                self.request.sendall(part)


class MjpegCamera(ThreadingHTTPServer):
    def __init__(self, frames, interval=0.01):
        self.pictures, self.interval, self.sent, self.on = [], interval, 0, True
        for frame in frames:
            Image.fromarray(frame).save(file := io.BytesIO(), "JPEG", quality=95)
            self.pictures.append(file.getvalue())
        super().__init__(("127.0.0.1", 0), _Multipart)
        self.url = f"http://127.0.0.1:{self.server_port}/video"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        self.on = False
        self.shutdown()
        self.server_close()


class _Multipart(BaseHTTPRequestHandler):
    def do_GET(self):
        camera = self.server
        self.send_response(200 if camera.on else 503)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        with suppress(OSError):
            for camera.sent in count(camera.sent):  # noqa: B020
                if not camera.on:
                    return
                picture = camera.pictures[camera.sent % len(camera.pictures)]
                head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(picture)}\r\n\r\n"
                self.wfile.write(head.encode() + picture + b"\r\n")
                time.sleep(camera.interval)

    def log_message(self, *_):
        pass


class Broker(Daemon):
    """Mosquitto, with a password, and no memory of earlier runs."""

    def __init__(self, folder, more=""):
        super().__init__()
        self._file, users = folder / "mosquitto.conf", folder / "users"
        subprocess.run([program("mosquitto_passwd"), "-b", "-c", users, "box", PASSWORD], check=True)
        self.url = f"mqtt://box:{PASSWORD}@127.0.0.1:{self.port}"
        self._file.write_text(
            f"listener {self.port} 127.0.0.1\n{more}user {psutil.Process().username()}\npassword_file {users}\n"
        )

    def start(self):
        self._spawn(program("mosquitto"), "-c", self._file)
        wait_for(self._listening)


class Listener:
    """Hears every topic of a broker, through its restarts."""

    def __init__(self, broker):
        self.messages, self._client = [], Client(CallbackAPIVersion.VERSION2)
        self._client.username_pw_set("box", PASSWORD)
        self._client.on_connect = lambda client, *_: client.subscribe("#")
        self._client.on_message = lambda client, data, m: self.messages.append(
            (m.topic, m.payload.decode(errors="replace"))
        )
        self._client.reconnect_delay_set(1, 1)
        self._client.connect_async("127.0.0.1", broker.port)
        self._client.loop_start()

    def publish(self, topic, text, retain=False):
        """Returns whether it was connected. Paho would also send before its login, and that message is lost."""
        return self._client.is_connected() and self._client.publish(topic, text, retain=retain).rc == 0

    def heard(self, wanted):
        return [text for topic, text in self.messages if topic == wanted]

    def close(self):
        self._client.disconnect()
        self._client.loop_stop()


def get(port, path, **headers):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read()


class Running(Forked):
    """`edgeunidg stream`. Its output is gathered through pipes, which no limit on files affects."""

    command = ("stream",)

    def __init__(self, *arguments, **environment):
        super().__init__(*self.command, *arguments, **environment)
        self.records, self.log, self.reading = [], [], threading.Event()
        self.reading.set()
        self._readers = [
            threading.Thread(target=self._read),
            threading.Thread(target=lambda: [self.log.append(line) for line in self.stderr]),
        ]
        for reader in self._readers:
            reader.start()

    def _read(self):
        for line in self.stdout:
            self.reading.wait()
            if line.endswith("\n"):
                self.records.append(json.loads(line))

    @property
    def predictions(self):
        """The records that are not events. When a camera's status changes depends on which frames were dropped."""
        return [record for record in self.records if "event" not in record]

    def until(self, condition):
        def checked():
            assert self.poll() is None, "".join(self.log)
            return condition()

        return wait_for(checked, 120)

    def said(self, text):
        return self.until(lambda: next((line for line in self.log if text in line), None))

    @property
    def port(self):
        return int(re.search(r"http://127.0.0.1:(\d+)/", self.said("Serving on"))[1])

    def get(self, path, **headers):
        return get(self.port, path, **headers)

    def post(self, path, content, **headers):
        body, kind = (content, "octet-stream") if isinstance(content, bytes) else (json.dumps(content), "json")
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)) as connection:
            connection.request("POST", path, body, {"Content-Type": f"application/{kind}"} | headers)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def api(self, name, status=200, /, **fields):
        if name in ("site", "region", "pictures", "examples", "versions", "files", "history"):
            found, text = self.get(f"/api/{name}?{urlencode(fields)}")
        else:
            found, text = self.post(f"/api/{name}", fields)
        assert found == status, text
        return json.loads(text)

    def end(self, signal_number=signal.SIGTERM):
        if signal_number and self.poll() is None:
            with suppress(psutil.NoSuchProcess):
                self.send_signal(signal_number)
        status = self.wait()
        self.reading.set()
        for reader in self._readers:
            reader.join()
        return status

    def __exit__(self, *error):
        self.end(signal.SIGKILL)
        super().__exit__(*error)


class Started(Running):
    command = ("start", "--serve", 0)
