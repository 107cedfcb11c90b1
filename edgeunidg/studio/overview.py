"""The site as it is at this moment, for the page."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from edgeunidg.config import CameraConfig, RegionConfig, ValueConfig
from edgeunidg.runtime.feed import Feed
from edgeunidg.streams.sinks.monitor import CameraStatus
from edgeunidg.studio.model_view import ModelView
from edgeunidg.teaching.audits import accuracy, audited
from edgeunidg.types import Box, Prediction, Scene, Value


def camera(
    name: str | None, config: CameraConfig, status: CameraStatus, feed: Feed | None, views: Sequence[ModelView]
) -> dict[str, Any]:
    """It has no `feed` while it starts, or if it cannot."""
    scene, values = status.latest, status.values()
    predictions = {p.region: p for p in scene.predictions} if scene else {}
    own = {region: view for view in views if view.camera == name for region in view.plan.regions}
    trouble = status.trouble and ((feed and feed.source.trouble) or status.trouble)  # an outage's cause may change
    return {
        "name": name,
        "title": config.name or name,
        "revision": config.revision(),
        "source": feed.source.name if feed else str(config.source or ""),
        "turn": config.turn,
        "state": "down" if status.trouble or (scene and not status.healthy()) else "live" if scene else "connecting",
        "trouble": trouble or f"There has been no frame for {status.age():.0f} s" * (not status.healthy()),
        "certificate": {"trusted": config.camera_fingerprint, "refused": feed.source.untrusted if feed else None},
        "time": scene and scene.frame.time,
        "age": round(status.age(), 2),
        "fps": round(status.fps(), 1),
        "steps": status.steps(),
        "regions": [
            _region(key, region, own[key], scene, predictions)
            for key, region in config.all_regions().items()
            if key in own
        ],
        "values": [_value(key, value, own, values.get(key)) for key, value in config.values.items()],
    }


def _value(name: str, config: ValueConfig, views: Mapping[str | None, ModelView], now: Value | None) -> dict[str, Any]:
    count = config.count
    if count:  # by the name that the class has now
        counted = (view for region, view in views.items() if region in config.regions or not config.regions)
        count = next((view.called(count) for view in counted if view.called(count) in view.counts()), count)
    about = {"name": name, "title": config.name or name, "revision": config.revision()}
    return config.model_dump() | about | {"count": count, "record": now and now.record()}


def _region(
    name: str | None,
    config: RegionConfig,
    view: ModelView,
    scene: Scene | None,
    predictions: Mapping[str | None, Prediction],
) -> dict[str, Any]:
    prediction = predictions.get(name)
    return {
        "name": name,
        "title": config.name or name,
        "revision": config.revision(),
        "box": _box(name, config.crop, scene) if name else None,
        "model": view.id,
        "classes": list(map(view.called, config.classes)),
        "descriptions": {view.called(key): text for key, text in config.descriptions},
        "prediction": prediction and prediction.record(),
    }


def _box(name: str, crop: Box | None, scene: Scene | None) -> Box | None:
    """Where the region now is. Before the first frame, that is known only for a crop in shares."""
    if scene and name in scene.boxes:
        return scene.boxes[name]
    return None if crop and max(crop) > 1 else crop or (0, 0, 1, 1)


def model(view: ModelView, camera: CameraConfig) -> dict[str, Any]:
    runner = view.runner
    measured = accuracy(audited(view.examples().values()))
    return {
        "id": view.id,
        "name": view.name,
        "title": " / ".join(filter(None, [camera.name or view.camera, _regions_of(view)])),
        "camera": view.camera,
        "path": str(view.config.model or ""),
        "trained": bool(runner.learner.snapshot.known) if runner else not view.plan.from_nothing,
        "unchecked": bool(runner and runner.learner.snapshot.unchecked),
        "teachable": view.teachable,
        "running": runner is not None,
        "version": runner and runner.version,
        "classes": [{"name": name, "examples": count} for name, count in view.counts().items()],
        "waiting": runner.learner.waiting() if runner and view.teachable else 0,
        "accuracy": measured and asdict(measured),
        "training": asdict(runner.retrainer.latest) if runner and runner.retrainer.latest else None,
    }


def _regions_of(view: ModelView) -> str:
    (first, config), *others = view.plan.regions.items()
    title = (config.name or first) if first else view.name
    return f"{title} and {len(others)} more" if others else title
