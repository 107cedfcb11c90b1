"""A site for the browser's tests: `edgeunidg start`, a broker, and an RTSP camera whose picture the test paints."""

import io
import signal
import subprocess
import threading
import time
from contextlib import ExitStack, closing, suppress
from functools import partial
from urllib.parse import urlencode

import numpy as np
import rig
from PIL import Image

SHADES = {"open": (40, 170, 60), "shut": (200, 60, 40), "van": (240, 240, 250)}
COLUMNS, ROWS, BAY = 8, 5, 32
_GROUND = np.kron(np.random.default_rng(0).integers(60, 160, (4 * ROWS, 4 * COLUMNS, 3)), np.ones((8, 8, 1)))
_FPS = 10


def crop(bay):
    """Left, top, width and height in pixels. Bays are numbered from 0, row by row."""
    return BAY * (bay % COLUMNS) + 4, BAY * (bay // COLUMNS) + 4, BAY - 8, BAY - 8


def yard(*shades):
    """Its first bays have these `SHADES`. They share one texture, so that one example of a shade is enough for all."""
    picture = _GROUND.copy()
    for bay, shade in enumerate(shades):
        left, top, width, height = crop(bay)
        picture[top : top + height, left : left + width] = _GROUND[:height, :width] / 3 + 2 / 3 * np.array(
            SHADES[shade]
        )
    return picture


class PaintedCamera(rig.RtspCamera):
    """It sends its `picture`, with a sensor's noise. That may change at any time."""

    def __init__(self, folder):
        super().__init__(None, folder)
        self.picture = yard()

    def start(self):
        size = "{1}x{0}".format(*self.picture.shape)
        raw = "-probesize", 32, "-f", "rawvideo", "-pix_fmt", "rgb24", "-s", size, "-r", _FPS, "-i", "-"
        coded = "-c:v", "libx264", "-preset", "ultrafast", "-tune", "zerolatency", "-g", 5, "-pix_fmt", "yuv420p"
        encoder = self._serve(*raw, *coded, "-threads", 1, stdin=subprocess.PIPE)
        threading.Thread(target=self._send, args=(encoder.stdin,), daemon=True).start()

    def _send(self, pipe):
        rng = np.random.default_rng(0)
        with suppress(OSError), pipe:
            while True:
                noise = rng.integers(-3, 4, self.picture.shape, np.int8)
                pipe.write((self.picture + noise).clip(0, 255).astype(np.uint8).tobytes())
                time.sleep(1 / _FPS)


class Site:
    """`run` is the process, with its `api`, `until` and `log`. `listener` hears the broker."""

    def __init__(self, folder, backbone):
        self.folder, self.file, self.port, self._backbone = folder, folder / "site.toml", rig.free_port(), backbone
        self._stack = ExitStack()
        self.camera = self._stack.enter_context(closing(PaintedCamera(folder.parent / "camera")))
        self.broker = self._stack.enter_context(closing(rig.Broker(folder.parent)))
        self.camera.start()
        self.broker.start()
        self.listener = self._stack.enter_context(closing(rig.Listener(self.broker)))

    def write(self, bays=2, classes=("open", "shut"), more=""):
        """A site file with the camera `yard`, whose regions `bay-1` and so on share a model. `more` goes at its end."""
        regions = (f"[cameras.yard.regions.bay-{n + 1}]\ncrop = '{','.join(map(str, crop(n)))}'\n" for n in range(bays))
        self.file.write_text(
            f"max-fps = 4\nmqtt = '{self.broker.url}'\nmqtt-discovery = true\n"
            f"[cameras.yard]\nsource = '{self.camera.url}'\nclasses = {list(classes)}\n{''.join(regions)}{more}"
        )

    def start(self, max_error=0.05):
        """Always on the same port, so that an open page finds it again.

        The tests teach one example a class, which is too few for the default `max_error`.
        """
        options = "--backbone", self._backbone, "--serve", self.port, "--max-error", max_error
        self.run = self._stack.enter_context(rig.Started(*options))
        self.run.said("Serving on")

    def stop(self, signal_number=signal.SIGTERM):
        return self.run.end(signal_number)

    def restart(self, signal_number=signal.SIGTERM):
        self.stop(signal_number)
        self.start()

    def show(self, *shades):
        self.camera.picture = yard(*shades)

    def teach(self, *shades):
        """Paint the first bays, and give the first camera's first regions those labels, through the API."""
        self.show(*shades)
        self.run.until(lambda: (models := self.run.api("site")["models"]) and all(x["running"] for x in models))
        camera = self.run.api("site")["cameras"][0]
        for shade, region in zip(shades, camera["regions"], strict=False):
            place = {"camera": camera["name"], "region": region["name"]}
            self.run.until(partial(self._sees, place, shade))
            self.run.api("label", model=region["model"], labels={self.run.api("snapshot", **place)["id"]: shade})

    def _sees(self, place, shade):
        status, content = self.run.get(f"/frame.jpg?{urlencode(place)}")
        colour = np.mean(Image.open(io.BytesIO(content)), (0, 1)) if status == 200 else np.inf
        return np.abs(colour - 110 / 3 - 2 / 3 * np.array(SHADES[shade])).max() < 25

    def url(self, screen=""):
        return f"http://127.0.0.1:{self.port}/#{screen}"

    def close(self):
        self._stack.close()


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def drag(page, figure, start, end):
    """Between two places given as shares of the figure: with a finger on a phone, and otherwise with the mouse."""
    figure.scroll_into_view_if_needed()
    box = figure.bounding_box()
    path = [(box["x"] + x * box["width"], box["y"] + y * box["height"]) for x, y in np.linspace(start, end, 4)]
    if page.evaluate("navigator.maxTouchPoints"):
        screen = page.context.new_cdp_session(page)
        for kind, (x, y) in zip(["touchStart", *["touchMove"] * 3], path, strict=True):
            screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y}]})
        screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    else:
        page.mouse.move(*path[0])
        page.mouse.down()
        page.mouse.move(*path[-1], steps=3)
        page.mouse.up()
