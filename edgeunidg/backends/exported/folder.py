"""Opening what `edgeunidg export` wrote."""

import hashlib
import json
from dataclasses import fields
from pathlib import Path

from edgeunidg.backends.exported.graph import Graph, Values
from edgeunidg.errors import UserError, check_format, first_line, out_of_memory
from edgeunidg.exporters.live_format import FOLDER, FORMAT_VERSION, GRAPHS, MODEL, Description
from edgeunidg.exporters.runtime import open_graph
from edgeunidg.pictures.resize import Resize

_AGAIN = "Copy the whole folder again, or make it anew with `edgeunidg export`."
_OPENED_LATE = ("hold",)  # by when a new export may have taken this one's place


class Export:
    """Every file is checked here."""

    def __init__(self, path: Path) -> None:
        self.path = path if (path / "start.onnx").exists() else path / FOLDER
        if not self.path.is_dir():
            if (path / "classifier.onnx").exists():
                raise UserError(f"{path} has no {FOLDER}/ folder, which is what adapts. {_AGAIN}")
            raise UserError(
                f"The model {path} is a folder, but not one from `edgeunidg export`. Give one of those, or make a "
                "model file with `edgeunidg train` or `edgeunidg import`."
            )
        start = self._read("start")
        try:
            session = open_graph(start, 1, frugal=True, optimise=False)
            about = {key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()}
            check_format(path, about["format_version"], FORMAT_VERSION)
            self.about = Description(**{x.name: about[x.name] for x in fields(Description) if x.name in about})
            self.classes, self.resize = tuple(self.about.classes), Resize(**self.about.resize)
        except Exception as error:  # ONNX Runtime's have no common base
            if isinstance(error, UserError) or out_of_memory(error):
                raise
            raise UserError(f"{self.path / 'start.onnx'} is damaged ({first_line(error)}). {_AGAIN}") from error
        self._start = Graph(session)
        graphs = ((name, self._checked(name)) for name in GRAPHS)
        self._late = {name: graph for name, graph in graphs if name in _OPENED_LATE}

    def first_state(self) -> Values:
        return self._start({})[1]

    def graph(self, name: str) -> bytes | Path:
        """A path where that is safe, as a session keeps the bytes that it is given."""
        return self._late.get(name) or self.path / f"{name}.onnx"

    def model_file(self) -> Path:
        if not (self.path / MODEL).exists():
            raise UserError(f"{self.path} has no {MODEL}, which retraining starts from. {_AGAIN}")
        return self.path / MODEL

    def _checked(self, name: str) -> bytes:
        graph = self._read(name)
        if hashlib.sha256(graph).hexdigest() != self.about.sha256.get(name):
            raise UserError(f"{self.path / name}.onnx is damaged, or is from another export. {_AGAIN}")
        return graph

    def _read(self, name: str) -> bytes:
        try:
            return (self.path / f"{name}.onnx").read_bytes()
        except OSError as error:
            raise UserError(f"Cannot read {self.path / name}.onnx: {first_line(error)}. {_AGAIN}") from error
