"""Cameras that give snapshots or HLS, and folders that a camera writes to."""

import base64
import hashlib
import io
import subprocess
import threading
import time
from contextlib import closing, contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice
from urllib.request import parse_http_list, parse_keqv_list

import numpy as np
import pytest
import rig
from helpers import wait_for, write_image
from PIL import Image

import edgeunidg
from edgeunidg.config import SourceConfig
from edgeunidg.streams.sources.opening import open_source
from edgeunidg.streams.sources.source import Sample


def md5(*parts):
    return hashlib.md5(":".join(parts).encode()).hexdigest()


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        if not self.path.startswith("/snap"):
            return super().do_GET()
        scheme, given = self.server.scheme, self.headers["Authorization"]
        if scheme and not (given and self.is_right(given)):
            self.server.refused += bool(given)
            self.send_response(401)
            self.send_header(
                "WWW-Authenticate", f'{scheme} realm="cam"' + ', nonce="n", qop="auth"' * (scheme == "Digest")
            )
            self.send_header("Content-Length", "0")
            return self.end_headers()
        self.server.served += 1
        Image.new("RGB", (64, 48), (128, 128, 128) if self.server.served % 2 else (200, 30, 30)).save(
            file := io.BytesIO(), "JPEG"
        )
        self.send_response(200)
        self.send_header("Content-Type", "image/jpeg")
        self.send_header("Content-Length", str(len(file.getvalue())))
        self.end_headers()
        self.wfile.write(file.getvalue())

    def is_right(self, given):
        scheme, _, rest = given.partition(" ")
        if scheme != self.server.scheme or scheme == "Basic":
            return scheme == self.server.scheme and base64.b64decode(rest) == b"alice:p@ss"
        x = parse_keqv_list(parse_http_list(rest))
        return x["response"] == md5(
            md5("alice", "cam", "p@ss"), "n", x["nc"], x["cnonce"], "auth", md5("GET", x["uri"])
        )

    def log_message(self, *_):
        pass


@contextmanager
def serving(folder, scheme=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        server.scheme, server.served, server.refused = scheme, 0, 0
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def items_of(name, **options):
    with closing(open_source(name, SourceConfig(**options))) as source, closing(source.items(lambda x: x)) as items:
        yield items


def during(seconds, items):
    end, found = time.monotonic() + seconds, []
    while time.monotonic() < end:
        found.append(next(items))
    return list(filter(None, found))


@pytest.mark.parametrize(("scheme", "path"), [(None, "snap.jpg"), ("Basic", "snapshot.cgi"), ("Digest", "snap?ch=1")])
def test_a_snapshot_address_is_polled_with_no_outage(tmp_path, scheme, path):
    with (
        serving(tmp_path, scheme) as server,
        items_of(f"http://alice:p@ss@127.0.0.1:{server.server_port}/{path}") as items,
    ):
        found = list(islice(filter(None, items), 5))
        assert all(isinstance(x, Sample) for x in found) and [x.frame.index for x in found] == list(range(5))
        assert {round(x.frame.image[0, 0, 0] / 10) for x in found} == {13, 20}
        served = server.served
        time.sleep(0.7)
        assert server.served <= served + 1, "it asks only for pictures that are wanted"


def test_a_refused_password_is_not_tried_again_soon(tmp_path):
    with (
        serving(tmp_path, "Basic") as server,
        items_of(f"http://alice:wrong@127.0.0.1:{server.server_port}/snap") as items,
    ):
        assert "refuses" in wait_for(lambda: next(items)).detail
        tried = server.refused
        assert not during(2.5, items) and 1 <= tried == server.refused <= 2


def test_hls_comes_frame_by_frame_and_not_in_bursts(tmp_path):
    options = "-v error -f lavfi -i testsrc=size=64x48:rate=10:duration=18 -pix_fmt yuv420p -g 60 -hls_time 6"
    live = "-hls_flags omit_endlist", tmp_path / "live.m3u8"
    subprocess.run([rig.program("ffmpeg"), *options.split(), *live[0].split(), live[1]], check=True)
    with serving(tmp_path) as server, items_of(f"http://127.0.0.1:{server.server_port}/live.m3u8") as items:
        found = list(islice(filter(None, items), 20))
    assert all(isinstance(x, Sample) for x in found) and found[-1].frame.time - found[0].frame.time > 1.5


def test_a_followed_folder_gives_each_image_once_it_is_whole(tmp_path, caplog):
    whole = write_image(tmp_path / "day 1/a.jpg", size=(200, 200)).read_bytes()
    with items_of(tmp_path, follow=True, camera_timeout=2) as items:
        assert wait_for(lambda: next(items)).frame.source.endswith("a.jpg")
        (tmp_path / "b.jpg").write_bytes(whole[:-200])
        (tmp_path / "never.jpg").write_bytes(whole[:100])
        assert not during(1, items)
        (tmp_path / "b.jpg").write_bytes(whole)
        assert wait_for(lambda: next(items)).frame.source.endswith("b.jpg")
        write_image(tmp_path / "day 1/a.jpg", (0, 0, 250))
        again = wait_for(lambda: next(items)).frame
        assert again.index == 2 and np.argmax(again.image[0, 0]) == 2
        assert wait_for(lambda: next(items) or "never.jpg" in caplog.text) is True and "b.jpg" not in caplog.text


def test_a_followed_folder_may_be_empty_go_and_come_back(scene, tmp_path):
    (folder := tmp_path / "share").mkdir()
    with items_of(folder, follow=True) as items:
        folder.rmdir()
        assert wait_for(lambda: next(items)).kind == "outage"
        write_image(folder / "a.png")
        assert wait_for(lambda: next(items)).kind == "reconnected"
    with edgeunidg.stream(folder, scene.model, follow=True, max_frames=1) as stream:
        assert [p.frame.source for p in stream] == [str(folder / "a.png")]


def test_a_missing_local_camera_can_be_waited_for():
    with items_of("/dev/video97", wait_for_camera=True) as items:
        assert wait_for(lambda: next(items)).kind == "outage"
