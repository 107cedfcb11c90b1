"""`edgeunidg data`, with the hub's own client and a stand-in for the hub on loopback."""

import hashlib
import io
import json
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pyarrow
import pytest
from huggingface_hub import constants, file_download
from PIL import Image
from pyarrow import parquet

from edgeunidg.bench.domainbed import catalogue

SHA = "a" * 40
SMALL = replace(catalogue.CATALOGUE[2], classes=2, images={"Art": 3, "Real World": 3})


def picture(kind):
    file = io.BytesIO()
    Image.new("RGB", (4, 4), "red").save(file, kind)
    return file.getvalue()


def shard(domain, kind):
    rows = [{"image": {"bytes": picture(kind), "path": None}, "domain": domain, "label": n % 2} for n in range(3)]
    features = {"label": {"names": ["Mug", "../../up"]}}
    table = pyarrow.Table.from_pylist(rows, metadata={"huggingface": json.dumps({"info": {"features": features}})})
    file = io.BytesIO()
    parquet.write_table(table, file)
    return file.getvalue()


@pytest.fixture
def hub(monkeypatch):
    state = SimpleNamespace(files={"a.parquet": shard("art", "JPEG"), "b.parquet": shard(1, "PNG")}, sent=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.split("?")[0].rsplit("/", 1)[1]
            listing = {"id": SMALL.hub, "sha": SHA, "siblings": [{"rfilename": f"data/{n}"} for n in state.files]}
            body = json.dumps(listing).encode() if self.path.startswith("/api/") else state.files.get(name)
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", len(body or b""))
            self.send_header("ETag", hashlib.sha256(body or b"").hexdigest())
            self.send_header("X-Repo-Commit", SHA)
            self.end_headers()
            if self.command == "GET" and body:
                self.wfile.write(body)
                state.sent += [name] * (name in state.files)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        for module in (constants, file_download):  # older clients keep a copy in the second
            monkeypatch.setattr(module, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
        monkeypatch.setattr(catalogue, "CATALOGUE", (SMALL, catalogue.CATALOGUE[1]))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield state
        server.shutdown()


def test_a_fetch_resumes_and_keeps_the_bytes(cli, hub, tmp_path):
    second, hub.files["b.parquet"] = hub.files["b.parquet"], None
    assert "goes on from here" in cli("data", "office-home", "--out", tmp_path, status=2).err
    assert not (tmp_path / "office_home").exists()
    hub.files["b.parquet"] = second[:-20]
    assert "Cannot unpack data/b.parquet" in cli("data", "OfficeHome", "--out", tmp_path, status=2).err
    hub.files["b.parquet"] = second
    for _ in range(2):
        assert "6 images in" in cli("data", "OfficeHome", "--out", tmp_path).err
    assert hub.sent == ["a.parquet", "b.parquet", "b.parquet"]
    assert [path.name for path in tmp_path.iterdir()] == ["office_home"]
    assert len(list(tmp_path.glob("office_home/*/*/*"))) == 6
    assert next(tmp_path.glob("office_home/Art/Mug/*.jpg")).read_bytes() == picture("JPEG")
    next(tmp_path.glob("office_home/Real World/Mug/*.png")).unlink()
    assert "Real World has 2 images, not 3" in cli("data", "OfficeHome", "--out", tmp_path, status=2).err


def test_wrong_counts_are_never_passed_off_as_the_dataset(cli, hub, tmp_path):
    del hub.files["b.parquet"]
    assert "Real World has 0 images, not 3" in cli("data", "OfficeHome", "--out", tmp_path, status=2).err
    assert not (tmp_path / "office_home").exists()


def test_the_others_come_with_directions(cli, hub, tmp_path):
    assert "domainbed.scripts.download" in cli("data", "VLCS", "--out", tmp_path, status=2).err
    assert "`edgeunidg data OfficeHome` fetches it" in cli("data", "--out", tmp_path).err and not hub.sent
    assert "Did you mean 'VLCS'" in cli("data", "VLSC", status=2).err


def test_the_real_pacs_passes_the_check(cli, shared):
    assert "9,991 images" in cli("data", "pacs", "--out", shared / "data").err
