"""What an edit takes away, in sentences for the owner to read before it is made."""

from collections.abc import Iterator, Mapping, Sequence

from edgeunidg.config import CameraConfig, RegionConfig, SiteConfig, ValueConfig
from edgeunidg.errors import some
from edgeunidg.studio.model_view import ModelView


def effects(before: SiteConfig, after: SiteConfig, models: Sequence[ModelView]) -> list[str]:
    cameras, sentences, gone = after.all_cameras(), list[str](), list[str]()
    for id, old in before.all_cameras().items():
        new = cameras.get(id) if before.cameras else next(iter(cameras.values()))
        own = [model for model in models if model.camera == id]
        if old.source and new is None:
            parts = [_number(len(old.regions), "region"), _number(len(old.values), "value")]
            having = f", with its {' and '.join(filter(None, parts))}" if any(parts) else ""
            gone.append(f"The camera {old.name or id} will be deleted{having}.")
            gone += ["Its password will be forgotten."] if old.camera_password else []
        elif old.source and new:
            things: dict[str, RegionConfig | ValueConfig] = {**old.regions, **old.values}
            names = [x.name or key for key, x in things.items() if key not in new.regions and key not in new.values]
            gone += [f"{some(names)} will be deleted."] if names else []
            sentences += _of_counts(old, new)
            if own and new.regions and not old.regions:
                sentences.append("The picture will no longer be labelled as a whole.")
        sentences += _of_examples(own, new.regions if new else {})
    if gone and before.mqtt:
        where = "Home Assistant's entities and the" if before.mqtt_discovery else "The"
        sentences.append(f"{where} retained MQTT topics of what is deleted will be removed.")
    if gone and before.history_days:
        sentences.append("The history stays on the disk, and nothing new takes it over.")
    return gone + sentences


def _of_counts(old: CameraConfig, new: CameraConfig) -> Iterator[str]:
    for id, value in new.values.items():
        if value.count and id in old.values and {*(old.values[id].regions or old.regions)} - {*new.regions}:
            yield f"The count {value.name or id} will go on over the regions that are left."


def _of_examples(models: Sequence[ModelView], left: Mapping[str, object]) -> Iterator[str]:
    for model in models:
        regions, examples = model.plan.regions, model.examples().values()
        gone = {id for id in regions if id not in left and (id or left)}
        if gone == regions.keys() and examples:
            pictures = _number(len(examples), "labelled picture")
            yield f"The model {model.name} will no longer be used. It stays on the disk, with its {pictures}."
        elif own := sum(example.origin.region in gone for example in examples):
            yield f"The model {model.name} keeps the {_number(own, 'labelled picture')} from there."


def _number(count: int, thing: str) -> str:
    return f"{count} {thing}{'' if count == 1 else 's'}" if count else ""
