"""Hashes that tell a result that can be reused from a stale one."""

import hashlib
import json
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import edgeunidg

PREDICTING = (
    *("adaptation/**/*.py", "backends/**/*.py", "exporters/*.py", "models/**/*.py"),
    *("config.py", "data/*.py", "pictures/*.py", "runtime/**/*.py", "sensing/*.py", "teaching/*.py"),
)


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]


def file_digest(path: Path) -> str:
    hashed = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**20):
            hashed.update(block)
    return hashed.hexdigest()[:24]


@cache
def code_version(*patterns: str) -> str:
    """Of the source files that match, and the libraries. A result from other code is stale, even within a release."""
    root = Path(edgeunidg.__file__).parent
    files = sorted(path for pattern in patterns for path in root.glob(pattern))
    return digest([*map(file_digest, files), *map(version, ("torch", "timm", "pillow"))])
