"""A still scene as a camera films it, and a server that plays it as the camera would."""

import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

from edgeunidg.pictures.opencv import opencv

FPS, KEYFRAME_S = 15, 2
_PRESETS = {"libx264": "veryfast", "libx265": "ultrafast"}


@dataclass(frozen=True)
class Footage:
    height: int
    encoder: str
    rate_control: str
    """As x264 and x265 take it."""
    noise: float
    """The sensor's, in grey levels. It is new in every frame."""
    clock: bool

    def write(self, path: Path, seconds: int) -> None:
        parameters = f"{self.rate_control}:keyint={FPS * KEYFRAME_S}:scenecut=0:open-gop=0"
        if self.encoder == "libx265":
            parameters += ":log-level=none"
        options = {"preset": _PRESETS[self.encoder], "tune": "zerolatency", f"{self.encoder[3:]}-params": parameters}
        with av.open(str(path), "w", format="mpegts") as file:
            stream = file.add_stream(self.encoder, FPS, options)
            assert isinstance(stream, av.VideoStream)
            encoder = stream.codec_context
            encoder.width, encoder.height, encoder.thread_count = self.height * 16 // 9, self.height, 1
            for number, planes in enumerate(self._pictures(encoder.width, seconds)):
                frame = av.VideoFrame.from_ndarray(planes, "yuv420p")
                frame.pts = number
                file.mux(stream.encode(frame))
            file.mux(stream.encode())

    def _pictures(self, width: int, seconds: int) -> Iterator[NDArray[np.uint8]]:
        cv2, rng = opencv(), np.random.default_rng(0)
        scene = cv2.cvtColor(_scene(width, self.height, rng), cv2.COLOR_RGB2YUV_I420)
        noise = np.rint(self.noise * rng.standard_normal(2 * scene.size, np.float32)).astype(np.int16)
        for number in range(FPS * seconds):
            start = rng.integers(scene.size)
            planes = cv2.add(scene, noise[start : start + scene.size].reshape(scene.shape), dtype=cv2.CV_8U)
            if self.clock:
                text, scale = time.strftime("%H:%M:%S", time.gmtime(number // FPS)), self.height / 1080
                cv2.putText(planes, text, (width // 40, self.height // 20), cv2.FONT_HERSHEY_SIMPLEX, scale, 235, 2)
            yield planes


def _scene(width: int, height: int, rng: np.random.Generator) -> NDArray[np.uint8]:
    """Boxes on a ground that has texture at every scale."""
    cv2, scene = opencv(), np.full((height, width, 3), 120, np.float32)
    for _ in range(60):
        left, top, across, down = (rng.random(4) * (width, height, width / 6, height / 6)).astype(int)
        scene[top : top + down, left : left + across] = rng.uniform(60, 190) + rng.uniform(-25, 25, 3)
    for rows, strength in ((9, 14), (45, 9), (180, 6), (360, 4)):
        texture = strength * rng.standard_normal((rows, rows * 16 // 9), np.float32)
        scene += cv2.resize(texture, (width, height), interpolation=cv2.INTER_CUBIC)[..., None]
    return scene.clip(0, 255).astype(np.uint8)


class Server(ThreadingHTTPServer):
    """Each visitor gets the video from its start, as an MPEG transport stream, and each frame at its time."""

    def __init__(self, video: Path) -> None:
        with av.open(str(video)) as file:
            starts = [packet.pos for packet in file.demux() if packet.size]
        content = video.read_bytes()
        self.frames = [content[start:end] for start, end in zip([0, *starts[1:]], [*starts[1:], None], strict=True)]
        super().__init__(("127.0.0.1", 0), _Visit)
        self.url = f"http://127.0.0.1:{self.server_port}/live.ts"
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Visit(BaseHTTPRequestHandler):
    server: Server

    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "video/mp2t")
        self.end_headers()
        start = time.monotonic()
        with suppress(OSError):
            for number, frame in enumerate(self.server.frames):
                time.sleep(max(0.0, start + number / FPS - time.monotonic()))
                self.wfile.write(frame)

    def log_message(self, *_: object) -> None:
        pass
