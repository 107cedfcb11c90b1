"""A frozen encoder's features, worked out once for each picture and kept in the cache."""

import hashlib
import logging
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from edgeunidg.data.labelled import LabelledImage
from edgeunidg.errors import UserError, first_line
from edgeunidg.files import cache_folder, short_hash
from edgeunidg.models.classifier import Classifier, checksum
from edgeunidg.training.loader import batches
from edgeunidg.training.precision import autocast
from edgeunidg.types import Pixels

log = logging.getLogger(__name__)


@torch.no_grad()
def encode(model: Classifier, pictures: Sequence[Pixels]) -> Tensor:
    """A row for each of these, which have the model's size. Nothing is kept."""
    parts = (np.stack(pictures[start : start + 32]) for start in range(0, len(pictures), 32))
    return torch.cat([model.features(torch.from_numpy(part).to(model.scale.device)) for part in parts])


class FrozenFeatures:
    """So a probe, a distillation from it, and a second try at either all share one pass."""

    def __init__(self, model: Classifier, *, mixed_precision: bool) -> None:
        self._model, self._autocast = model.eval(), autocast(model.scale.device, mixed_precision)
        with self._autocast:
            precision = (
                torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind := model.scale.device.type) else 0
            )
        blueprint = replace(model.blueprint, resize=replace(model.resize, mode="squash", crop=1.0))
        about = [1, blueprint, checksum(model.encoder.state_dict()), precision]  # 1 is this format's version
        self.path, self._kept = cache_folder() / "features" / f"{short_hash(about)}.sqlite", True

    @torch.no_grad()
    def __call__(self, images: Tensor) -> Tensor:
        keys = [hashlib.sha256(image.tobytes()).digest() for image in images.cpu().numpy()]
        rows = dict(self._run("SELECT key, value FROM features WHERE key = ?", [(key,) for key in keys]))
        if new := [row for row, key in enumerate(keys) if key not in rows]:
            with self._autocast:
                features = self._model.features(images[new].to(self._model.scale.device)).float().cpu().numpy()
            found = [(keys[row], z.tobytes()) for row, z in zip(new, features, strict=True)]
            self._run("INSERT OR REPLACE INTO features VALUES (?, ?)", found)
            rows |= found
        stacked = np.stack([np.frombuffer(rows[key], np.float32) for key in keys])
        return torch.from_numpy(stacked).to(self._model.scale.device)

    def of(self, examples: Sequence[LabelledImage], on_images: Callable[[int], None]) -> Tensor:
        """A row for each. `on_images` is told the size of each batch."""
        parts = []
        for images, _ in batches([replace(x, label="") for x in examples], [""], self._model.resize):
            parts.append(self(images))
            on_images(len(images))
        if sum(map(len, parts)) != len(examples):
            raise UserError("An image went missing or bad while it was being trained on. Run this again.")
        return torch.cat(parts)

    def _run(self, statement: str, rows: Sequence[tuple[bytes, ...]]) -> list[tuple[bytes, bytes]]:
        if self._kept:
            try:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                with closing(sqlite3.connect(self.path, timeout=60)) as database, database:
                    database.execute("CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, value BLOB)")
                    return [found for row in rows for found in database.execute(statement, row)]
            except (OSError, sqlite3.Error) as error:
                self._kept = False
                log.warning("Cannot keep features in %s (%s). Going on without that.", self.path, first_line(error))
        return []
