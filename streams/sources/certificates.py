"""Checking a camera's certificate: against the system's authorities, or else by the fingerprint that its owner gave."""

import hashlib
import socket
import ssl

from edgeunidg.streams.sources.trouble import Trouble


def tls_context(fingerprint: str | None) -> ssl.SSLContext:
    """With a fingerprint, only that certificate is taken, whoever signed it and whatever its names and dates are."""

    class Checked(ssl.SSLSocket):
        def do_handshake(self, block: bool = False) -> None:
            """It is part of connecting, so nothing is ever sent on a connection that fails here."""
            peer = self.getpeername()[:2]
            try:
                super().do_handshake(block)
            except ssl.SSLCertVerificationError as error:
                self.close()  # a small camera takes one connection at a time
                raise _untrusted(error.verify_message, _offered(peer, self.server_hostname)) from error
            except ssl.SSLError as error:
                raise Trouble(f"it does not speak TLS 1.2 or later at that port ({error.reason})") from error
            if fingerprint and (found := _fingerprint_of(self)) != fingerprint:
                self.close()
                raise _changed(found)

    context = _context(verify=not fingerprint)
    context.sslsocket_class = Checked
    return context


def _context(*, verify: bool) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_ciphers("DEFAULT")  # OpenSSL's own: Python's leave out RSA key exchange, which is all some cameras have
    if verify:
        context.load_default_certs()
    else:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context


def _fingerprint_of(connection: ssl.SSLSocket) -> str:
    """As browsers and `openssl x509 -fingerprint -sha256` show it."""
    return hashlib.sha256(connection.getpeercert(binary_form=True) or b"").digest().hex(":").upper()


def _offered(peer: tuple[str, int], name: str | None) -> str:
    """Only to be shown. A handshake that has failed keeps no certificate, so this makes another, and sends nothing."""
    with (
        socket.create_connection(peer, timeout=5) as plain,
        _context(verify=False).wrap_socket(plain, server_hostname=name) as connection,
    ):
        return _fingerprint_of(connection)


def _untrusted(reason: str, found: str) -> Trouble:
    return Trouble(
        f"its certificate is not trusted ({reason.rstrip('.')}). If it is the camera's own, trust it on the page "
        f"under Set up, or set camera-fingerprint to {found}",
        fingerprint=found,
    )


def _changed(found: str) -> Trouble:
    return Trouble(
        "its certificate is not the one that was trusted, so another machine may be answering in its place. "
        f"If you have reset or replaced the camera, set camera-fingerprint to {found}",
        fingerprint=found,
    )
