"""Getting into a camera: its certificate, its login, and the cause when that fails."""

import socket
import sys
from contextlib import closing
from itertools import pairwise
from urllib.parse import urlsplit

import numpy as np
import pytest
import rig
import trustme
from footage import items_of, until
from helpers import wait_for, write_video
from secured import RtspsCamera, SelfSigned, Sha256Rtsp, WebCamera, jpeg

import edgeunidg
from edgeunidg.config import SourceConfig
from edgeunidg.streams.sources import camera_plan
from edgeunidg.streams.sources.http_client import Client
from edgeunidg.streams.sources.opening import open_source
from edgeunidg.streams.sources.rtsp_relay import relayed
from edgeunidg.streams.sources.source import Sample
from edgeunidg.streams.sources.trouble import Trouble


@pytest.fixture(scope="module")
def red(tmp_path_factory):
    folder = tmp_path_factory.mktemp("red")
    return write_video(folder / "red.avi", [np.full((48, 64, 3), (200, 30, 30), np.uint8)] * 20), folder


@pytest.fixture
def issue(tmp_path, monkeypatch):
    """Makes a certificate for a name, signed by one of the system's authorities."""
    (authority := trustme.CA()).cert_pem.write_to_path(tmp_path / "authorities.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authorities.pem"))

    def certificate(name):
        authority.issue_cert(name).private_key_and_cert_chain_pem.write_to_path(file := tmp_path / f"{name}.pem")
        return file

    return certificate


def is_red(items):
    sample = until(items, lambda _: True)[0]
    return np.allclose(sample.frame.image[20, 20], (200, 30, 30), atol=10) and not sample.damaged


def cause(items):
    """No picture may come before it."""
    return wait_for(lambda: next(items)).detail


def fetched(url, fingerprint=None):
    with closing(Client(url, fingerprint, 30)) as client, closing(client.get()) as body:
        return body.read(2)


def test_rtsps_with_a_certificate_from_an_authority(red, issue):
    with closing(RtspsCamera(*red, issue("127.0.0.1"))) as camera:
        camera.start()
        with items_of(camera.url) as items:
            assert is_red(items)
        with items_of(camera.url.replace("zq9", "wrong")) as items:
            assert cause(items) == "the camera refuses the user or the password"


def test_rtsps_with_its_own_certificate_is_read_only_by_its_fingerprint_and_until_that_changes(red, tmp_path):
    own = SelfSigned(tmp_path / "camera.pem")
    with closing(RtspsCamera(*red, own.file)) as camera:
        camera.start()
        with items_of(camera.url) as items:
            assert "certificate is not trusted (self" in (why := cause(items)) and why.endswith(own.fingerprint)
        with items_of(camera.url, camera_fingerprint=own.fingerprint) as items:
            assert is_red(items)
            camera.stop()
            wait_for(lambda: isinstance(next(items), edgeunidg.Event))
        other = SelfSigned(own.file)
        camera.start()
        with items_of(camera.url, camera_fingerprint=own.fingerprint) as items:
            assert "not the one that was trusted" in (why := cause(items)) and why.endswith(other.fingerprint)


def test_rtsp_with_only_a_sha_256_digest_whose_nonces_go_stale(red):
    with closing(rig.RtspCamera(*red, keyframes=3)) as camera, closing(Sha256Rtsp(camera)) as front:
        camera.start()
        with items_of(front.url) as items:
            assert is_red(items) and not front.refused
        with items_of(front.url.replace("p@ss", "wrong")) as items:
            assert cause(items) == "the camera refuses the user or the password" and front.refused == 1


def test_the_relay_serves_only_the_address_that_it_gave_and_lets_no_redirection_through():
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"rtsp://127.0.0.1:{server.getsockname()[1]}/live"
        with pytest.raises(Trouble, match="redirects"), relayed(url, None, 30) as address, server.accept()[0] as camera:
            for asked in ("rtsp://127.0.0.1/live", address):
                with socket.create_connection(("127.0.0.1", urlsplit(address).port), 30) as player:
                    player.sendall(f"OPTIONS {asked} RTSP/1.0\r\nCSeq: 7\r\n\r\n".encode())
                    if asked == address:
                        assert camera.recv(999).decode() == f"OPTIONS {url} RTSP/1.0\r\nCSeq: 1\r\n\r\n"
                        camera.sendall(f"RTSP/1.0 302 Found\r\nCSeq: 1\r\nLocation: {url}2\r\n\r\n".encode())
                    assert player.recv(999) == b""


@pytest.mark.parametrize("login", ["Basic", "MD5", "SHA-256"])
def test_each_login_over_http_and_a_wrong_password_goes_only_once(tmp_path, login):
    with WebCamera(tmp_path, login) as camera:
        assert fetched(f"{camera.url}/snap?ch=1") == fetched(f"{camera.url}/moved") == b"\xff\xd8"
        with pytest.raises(Trouble, match="refuses the user or the password"):
            fetched(camera.url.replace("p@ss", "wrong"))
        assert camera.refused == 1


def test_a_refused_password_is_not_tried_again_soon(tmp_path, caplog):
    caplog.set_level("INFO")
    with WebCamera(tmp_path, "SHA-256") as camera, items_of(camera.url.replace("p@ss", "wrong")) as items:
        assert "refuses" in cause(items)
        assert [next(items) for _ in range(15)] == [None] * 15 and camera.refused == 1 and "1 min" in caplog.text


def test_https_takes_a_certificate_from_an_authority_only_for_its_own_name_and_only_if_none_is_pinned(tmp_path, issue):
    with WebCamera(tmp_path, certificate=issue("127.0.0.1")) as camera:
        assert fetched(f"{camera.url}/snap") == b"\xff\xd8"
        with pytest.raises(Trouble, match="not the one that was trusted"):
            fetched(f"{camera.url}/snap", SelfSigned(tmp_path / "own.pem").fingerprint)
        camera.certificate = issue("camera.example")
        with pytest.raises(Trouble, match=r"not trusted .*mismatch"):
            fetched(f"{camera.url}/snap")
        assert len(camera.requests) == 1


def test_https_snapshots_stop_at_a_changed_certificate_which_is_sent_nothing(tmp_path):
    own, other = SelfSigned(tmp_path / "own.pem"), SelfSigned(tmp_path / "other.pem")
    camera = WebCamera(tmp_path, "SHA-256", own.file)
    with camera, items_of(f"{camera.url}/snap", camera_fingerprint=own.fingerprint) as items:
        assert is_red(items)
        camera.certificate, requests = other.file, len(camera.requests)
        assert cause(items).endswith(other.fingerprint) and len(camera.requests) == requests
        camera.certificate = own.file
        assert is_red(items)


@pytest.mark.parametrize("flags", ["omit_endlist", "omit_endlist+single_file"])
def test_the_segments_of_hls_have_the_same_login_and_certificate(tmp_path, flags):
    brightening = "color=size=64x48:rate=20:duration=3,geq=16+3*N:128:128"
    options = "-pix_fmt", "yuv420p", "-g", 20, "-hls_time", 1, "-hls_flags", flags
    rig.ffmpeg("-f", "lavfi", "-i", brightening, *options, tmp_path / "live.m3u8")
    own = SelfSigned(tmp_path / "own.pem")
    camera = WebCamera(tmp_path, "SHA-256", own.file)
    with camera, items_of(f"{camera.url}/live.m3u8", camera_fingerprint=own.fingerprint) as items:
        found = until(items, lambda sample: sample.frame.image.mean() > 100)  # in the second segment
    assert all(a.frame.image.mean() < b.frame.image.mean() for a, b in pairwise(found))


def test_a_redirection_gets_neither_the_password_for_another_host_nor_a_way_round_the_certificate(tmp_path):
    own = SelfSigned(tmp_path / "own.pem")
    with WebCamera(tmp_path, certificate=own.file) as camera, WebCamera(tmp_path, "Basic") as plain:
        camera.elsewhere = plain.elsewhere = f"http://localhost:{plain.server_port}/snap"
        with pytest.raises(Trouble, match="without https"):
            fetched(f"{camera.url}/moved", own.fingerprint)
        assert not plain.requests
        with pytest.raises(Trouble, match="401"):
            fetched(f"{plain.url}/moved")


def test_each_failure_names_its_cause(tmp_path):
    (tmp_path / "index.html").write_text("<html>Log in</html>")
    (tmp_path / "odd.avi").write_bytes(
        write_video(tmp_path / "a.avi", [np.zeros((16, 16, 3), np.uint8)]).read_bytes().replace(b"MJPG", b"QQQQ")
    )
    with WebCamera(tmp_path) as camera:
        for url, expected in {
            f"http://127.0.0.1:{rig.free_port()}/": "the connection is refused",
            f"{camera.url}/": "a web page",
            f"{camera.url}/odd.avi": "a codec that cannot be decoded",
        }.items():
            with items_of(url) as items:
                assert expected in cause(items)
        for login, url, expected in [
            (None, f"{camera.url}/none", "no stream at that path"),
            (None, camera.url.replace("http", "https"), "does not speak TLS"),
            ("MD5", f"http://127.0.0.1:{camera.server_port}/", "asks for a user and a password"),
            ("NTLM", camera.url, "neither basic nor a digest"),
            ("SHA-512-256", camera.url, "neither basic nor a digest"),
        ]:
            camera.login = login
            with pytest.raises(Trouble, match=expected):
                fetched(url)


def test_a_fingerprint_is_taken_as_people_copy_it_and_never_where_it_would_go_unchecked():
    right = ":".join(["3F", "A9"] * 16)
    for typed in (right.lower(), right.replace(":", ""), right.replace(":", " "), f"sha256 Fingerprint={right}\n"):
        assert SourceConfig.of({"camera_fingerprint": typed}).camera_fingerprint == right
    for typed in (right[:59], "", "yes", 5):
        with pytest.raises(edgeunidg.UserError):
            SourceConfig.of({"camera_fingerprint": typed})
    for url, decoder in (
        ("rtsp://127.0.0.1/", "auto"),
        ("http://127.0.0.1/", "auto"),
        ("rtsps://127.0.0.1/", "gstreamer"),
    ):
        with pytest.raises(edgeunidg.UserError, match="fingerprint"):
            open_source(url, SourceConfig(camera_fingerprint=right, decoder=decoder))


_RPICAM = """#!{python} -S
import os, sys, time
if "--list-cameras" in sys.argv:
    sys.exit(print("Available cameras\\n-----------------\\n0 : imx708 [4608x2592 10-bit RGGB] (/base/soc/imx708@1a)"))
options = dict(zip(sys.argv, sys.argv[1:]))
if options["--camera"] != "0":
    sys.exit("ERROR: *** failed to acquire camera /base/soc/imx708@1a ***")
assert (options["--codec"], options["--output"], options["--timeout"]) == ("mjpeg", "-", "0")
while True:
    os.write(1, {picture!r})
    time.sleep(0.02)
"""


def test_a_raspberry_pi_s_camera_module_is_the_camera_unless_a_usb_one_comes_first(tmp_path, monkeypatch):
    """With a stand-in for libcamera's program."""
    (tmp_path / "rpicam-vid").write_text(_RPICAM.format(python=sys.executable, picture=jpeg((200, 30, 30))))
    (tmp_path / "rpicam-vid").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setattr(camera_plan, "_USB_CAMERA", tmp_path / "usb")
    with items_of("camera") as items:
        assert is_red(items) and isinstance(wait_for(lambda: next(items)), Sample)
    with pytest.raises(edgeunidg.UserError, match="another program is using the camera"):
        open_source("csi://1")
    (tmp_path / "usb").touch()
    assert camera_plan.plan_camera("camera").targets == (0,)
