"""A camera's values, each joined to its regions."""

import logging
import operator
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from edgeunidg.config import ValueConfig
from edgeunidg.errors import UserError, suggest
from edgeunidg.runtime.runner import ModelRunner
from edgeunidg.sensing.appearance import Appearance, Pictures
from edgeunidg.sensing.values import Count, Meter, Reader
from edgeunidg.state.appearance import appearance_file, read_appearance, write_appearance
from edgeunidg.teaching.classes import called
from edgeunidg.teaching.commands import Teach
from edgeunidg.teaching.pictures import Picture
from edgeunidg.teaching.snapshot import Snapshot
from edgeunidg.types import Event, Frame, Prediction, Value

log = logging.getLogger(__name__)


class Values:
    """The camera's thread calls it. Any thread may call `set_reading`."""

    def __init__(
        self, camera: str | None, configs: Mapping[str, ValueConfig], runners: Mapping[str | None, ModelRunner]
    ) -> None:
        """There is a runner for each region."""
        self._camera, self._configs, self._runners = camera, configs, runners
        self.readers: dict[str, Reader] = {}
        self._wheels: dict[str, list[Prediction]] = {}
        self._members: dict[str, Sequence[str | None]] = {}
        self._distinct, self._snapshots = list(dict.fromkeys(runners.values())), list[Snapshot]()
        self._saves: dict[str, _Saves] = {}
        for name, value in configs.items():
            self._check(name, value)
            self.readers[name] = reader = _reader(name, value, runners[self._regions(value)[0]].config.hold)
            if isinstance(reader, Meter) and (folder := runners[value.digits[-1]].config.state):
                self._saves[name] = _Saves(reader, appearance_file(folder, name), runners[value.digits[-1]])

    def __call__(self, predictions: Sequence[Prediction]) -> tuple[Value, ...]:
        self._follow_classes()
        by_region, values = {p.region: p for p in predictions}, []
        for name, reader in self.readers.items():
            own = [by_region[region] for region in self._members[name]]
            if isinstance(reader, Meter):
                self._wheels[name] = own
            values.append(reader(own))
        self.save(only_due=True)
        return tuple(values)

    def save(self, *, only_due: bool = False) -> None:
        """What the meters have learnt of their digits."""
        for name, reader in self.readers.items():
            if isinstance(reader, Meter) and (saves := self._saves.get(name)) and (saves.due or not only_due):
                saves.write(reader.appearance.pictures)

    def lose(self, frame: Frame) -> list[Event]:
        """The camera is gone, so no value has a state."""
        ended = (name for name, reader in self.readers.items() if reader.hold.lose(frame.time))
        return [replace(Event.of_state(None, frame, (self._camera, None)), name=name) for name in ended]

    def set_reading(self, name: str, text: str, who: str | None) -> float:
        """Teach each wheel of a meter its digit in the latest frame, and go on from that reading, which it returns."""
        meter = self.readers.get(name)
        if not isinstance(meter, Meter):
            raise UserError(f"{name!r} is no meter of this camera.{suggest(name, self._wheels)}")
        typed = re.fullmatch(r"([0-9]+)(?:[.,]([0-9]*))?", text.strip())
        whole, decimals = (typed[1].lstrip("0"), typed[2] or "") if typed else ("", "")
        digits = (whole + decimals.ljust(meter.decimals, "0")).zfill(meter.digits)
        if not typed or len(decimals) > meter.decimals or len(digits) > meter.digits:
            example = f"{0:0{meter.digits + bool(meter.decimals)}.{meter.decimals}f}"
            raise UserError(f"{name} cannot read {text!r}. Type what its wheels show, as in {example}.")
        if not (wheels := self._wheels.get(name)):
            raise UserError(f"{name} has no picture yet. Try again once the camera gives one.")
        lessons: dict[ModelRunner, list[Teach]] = {}
        for wheel, digit in zip(wheels, digits, strict=True):
            if wheel.status in ("stuck", "damaged", "view-lost"):
                raise UserError(
                    f"{wheel.region} is {wheel.status}, so its picture is no example. Try again when it is not."
                )
            lesson = Teach(Picture.of(wheel, time.time()), digit, who)
            lessons.setdefault(self._runners[wheel.region], []).append(lesson)
        for runner, own in lessons.items():
            runner.learner.do(*own)
        meter.set(reading := int(digits) / 10**meter.decimals)
        return reading

    def _follow_classes(self) -> None:
        """Which regions each value is over, and what they call a count's class. Only teaching changes that."""
        snapshots = [runner.learner.snapshot for runner in self._distinct]
        if self._snapshots and all(map(operator.is_, snapshots, self._snapshots)):
            return
        self._snapshots = snapshots
        for name, reader in self.readers.items():
            self._members[name] = self._regions(self._configs[name])
            if isinstance(reader, Count):
                reader.names = self._counted(reader.label, self._members[name])

    def _regions(self, value: ValueConfig) -> Sequence[str | None]:
        """If no region has a count's class any more, it is over them all."""
        if named := value.digits or value.regions:
            return named
        return self._having(str(value.count), list(self._runners)) or list(self._runners)

    def _having(self, label: str, regions: Sequence[str | None]) -> list[str | None]:
        having = {runner for runner in set(self._runners.values()) if _called(label, runner) in runner.classes()}
        return [region for region in regions if self._runners[region] in having]

    def _counted(self, label: str, regions: Sequence[str | None]) -> dict[str | None, str]:
        """What the class is now called in each of these regions that can be given it."""
        runners = {self._runners[region] for region in regions}
        names = {x: name for x in runners if (name := _called(label, x)) in x.learner.snapshot.known}
        return {region: names[self._runners[region]] for region in regions if self._runners[region] in names}

    def _check(self, name: str, value: ValueConfig) -> None:
        """A region without any class is yet to be taught."""
        regions, key = self._regions(value), f"values.{name}.{'digits' if value.digits else 'count'}"
        classes = [label for region in regions for label in self._runners[region].classes()]
        if not regions:
            raise UserError(f"{key!r} needs regions with classes or a model, and this camera has none.")
        if classes and value.count and not self._having(value.count, regions):
            raise UserError(f"{key!r}: no region has the class {value.count!r}.{suggest(value.count, classes)}")
        if classes and value.digits and not any(self._having(digit, regions) for digit in "0123456789"):
            raise UserError(f"{key!r}: these regions need the digits 0 to 9 as their classes.")


class _Saves:
    """Of one meter's appearance, which it resumes. They are as frequent as those of its last wheel's predictor."""

    def __init__(self, meter: Meter, path: Path, runner: ModelRunner) -> None:
        if tensors := read_appearance(path):
            meter.appearance = Appearance(Pictures(**tensors))
        self._path, self._runner, self._saved, self._time = path, runner, meter.appearance.pictures, time.monotonic()

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._time + self._runner.config.save_every

    def write(self, pictures: Pictures) -> None:
        self._time = time.monotonic()
        if pictures is not self._saved and not self._runner.frozen:
            try:
                write_appearance(self._path, pictures._asdict())
                self._saved = pictures
            except UserError as error:
                log.warning("What a meter has learnt of its digits is not saved. %s", error)


def _called(label: str, runner: ModelRunner) -> str:
    snapshot = runner.learner.snapshot
    return called(label, snapshot.changes, snapshot.classes)


def _reader(name: str, config: ValueConfig, hold: float) -> Reader:
    if config.count:
        return Count(config.count, name=name, unit=config.unit, hold=hold)
    return Meter(
        len(config.digits),
        decimals=config.decimals,
        rising=config.rising,
        max_rate=config.max_rate,
        name=name,
        unit=config.unit,
        hold=hold,
    )
