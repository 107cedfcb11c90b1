"""The page in a browser, through a real nginx with its usual limits and headers."""

import http.client
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import pytest
import rig
from fastapi import Request
from helpers import wait_for
from PIL import Image
from playwright.sync_api import expect
from yard import button

from edgeunidg.secret import Secret
from edgeunidg.streams.web import server, uploads
from edgeunidg.streams.web.app import make_app
from edgeunidg.streams.web.routing import BYTES, make_router

TOKEN = "zq9+/="
INGRESS = "/api/hassio_ingress/Ab-1_c/"
FRAME = f"<iframe src='{INGRESS}#setup' width=1200 height=700></iframe>"


class Nginx(rig.Daemon):
    """The root has nothing but `proxy_pass`, and /cameras/ has Debian's usual headers.

    `INGRESS` is as an add-on has it: Home Assistant has done the login, so the proxy adds the token.
    """

    def __init__(self, folder, port):
        super().__init__()
        usual = "proxy_set_header Host $host; proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;"
        passed = f"proxy_pass http://127.0.0.1:{port}/;"
        temporary = (
            f"{name}_temp_path {folder}/{name};" for name in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        (folder / "nginx.conf").write_text(f"""
            daemon off; master_process off; pid {folder}/pid; user {psutil.Process().username()};
            events {{}}
            http {{
                access_log off; {" ".join(temporary)}
                server {{
                    listen 127.0.0.1:{self.port};
                    location / {{ {passed} }}
                    location /cameras/ {{ {passed} {usual} }}
                    location {INGRESS} {{ {passed} proxy_set_header Authorization "Bearer {TOKEN}"; }}
                    location = /home {{ default_type text/html; return 200 "{FRAME}"; }}
                    location = /other {{ default_type text/html; return 200 "<p>Another site</p>"; }}
                }}
            }}""")
        self._spawn(rig.program("nginx"), "-p", folder, "-e", folder / "errors", "-c", folder / "nginx.conf")
        wait_for(self._listening)
        # A browser trusts localhost, and tells it more of where a request comes from than it tells other names.
        self.url, self.other_url = (f"http://{name}.test:{self.port}" for name in ("box", "other"))


def test_the_page_works_at_the_root_at_a_sub_path_and_in_a_frame(mjpeg, exported, desktop, tmp_path, monkeypatch):
    def examples():
        return len(list(Path("state").glob("**/examples/*/*.png")))

    (folder := tmp_path / "site").mkdir()
    monkeypatch.chdir(folder)
    Path("site.toml").write_text(f"max-fps = 2\n[cameras.yard]\nsource = '{mjpeg.url}'\nmodel = '{exported}'\n")
    noise = np.random.default_rng(0).integers(0, 256, (2, 700, 700, 3), np.uint8)
    with rig.Started(EDGEUNIDG_TOKEN=TOKEN) as run, closing(Nginx(tmp_path, run.port)) as nginx:
        for taught, path in enumerate(["/", "/cameras"]):
            desktop.goto(f"{nginx.url}{path}?token={TOKEN}")
            expect(desktop.locator("canvas[data-ready=true]").first).to_be_visible()
            desktop.get_by_role("link", name="Teach").first.click()
            desktop.get_by_role("button", name="Examples").click()
            Image.fromarray(noise[taught]).save(photo := tmp_path / "photo.png", compress_level=0)
            assert photo.stat().st_size > 1 << 20
            desktop.locator("input[accept='image/*']").set_input_files(photo)
            desktop.get_by_role("dialog").get_by_role("button", name="7").click()
            expect(desktop.get_by_text("Added 1 picture.")).to_be_visible()
            assert examples() == taught + 1

        desktop.goto(f"{nginx.url}/home")
        frame = desktop.frame_locator("iframe")
        with desktop.expect_download() as started:
            button(frame, "Download a backup").click()
        started.value.save_as(backup := tmp_path / started.value.suggested_filename)
        assert backup.suffix == ".zip" and backup.stat().st_size > 1 << 20 and zipfile.is_zipfile(backup)
        frame.get_by_label("Restore a backup").set_input_files(backup)
        button(frame, "Restore").click()
        expect(frame.locator("#restored")).to_contain_text("before-restore-1")
        assert examples() == 2

        run.end()
        expect(frame.locator("#connection")).to_contain_text("edgeunidg does not answer.")


@pytest.fixture
def served():
    """Starts a server whose one route takes a file. Gives its port, and the files that it has taken."""
    router, files = make_router(takes=BYTES, most_bytes=10), []

    @router.post("/file")
    async def file(request: Request) -> None:
        files.append(await request.body())

    def start(token):
        running.append(server.Server("0", token and Secret(token)))
        running[0].serve(make_app([router]))
        return running[0].port, files

    running = []
    yield start
    running[0].close()


@pytest.mark.parametrize("token", [TOKEN, None])
def test_another_site_changes_nothing_through_the_proxy(token, served, desktop, tmp_path):
    def post(url, mode="cors"):
        script = """([url, mode]) => {
            const headers = {"Content-Type": "application/octet-stream", "Page-Origin": location.origin};
            return fetch(url, {method: "POST", mode, body: "a", headers}).then(answer => answer.status, () => 0);
        }"""
        return desktop.evaluate(script, [url, mode])

    port, files = served(token)
    with closing(Nginx(tmp_path, port)) as nginx:
        desktop.goto(f"{nginx.other_url}/other")
        for mode in ("cors", "no-cors"):  # even where the proxy adds the token
            assert post(f"{nginx.url}{INGRESS}file", mode) == 0
        # Its name now leads to the proxy, as in DNS rebinding.
        assert [post(f"{path}file") for path in ("/", "/cameras/")] == [401 if token else 403] * 2
        assert rig.get(nginx.port, "/cameras/", Host="other.test")[0] == (401 if token else 403)
        assert not files
        desktop.goto(f"{nginx.url}/other")
        assert post(f"{INGRESS}file") == (200 if token else 403)


def test_a_file_s_parts_are_joined_and_bounded(served):
    def send(id, offset, length, content):
        headers = {"Content-Type": BYTES, "Upload-Id": id, "Upload-Offset": offset, "Upload-Length": length}
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("POST", "/file", content, headers)
            return connection.getresponse().status

    port, files = served(None)
    assert [send("a", 0, 4, b"ab"), send("b", 0, 2, b"x"), send("a", 2, 4, b"cd")] == [202, 202, 200]
    assert [send("a", 2, 4, b"cd"), send("c", 0, 11, b"a"), send("c", 0, 1, b"ab")] == [409, 413, 400]
    assert send("c", "-1", 1, b"a") == 400
    for id in range(uploads._MOST_WAITING):
        send(id, 0, 2, b"x")
    assert [send("b", 1, 2, b"y"), send(0, 1, 2, b"z")] == [409, 200] and files == [b"abcd", b"xz"]
