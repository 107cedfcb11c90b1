"""The one tree of settings: site > camera > region. Flags, variables, TOML and keywords all fill it.

A field is declared once, here, with its default, its check and its help. What a camera or a region leaves unset, it
takes from above.
"""

import math
import re
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from edgeunidg.addresses import SecretAddress
from edgeunidg.errors import UserError, suggest
from edgeunidg.fields import (
    as_box,
    as_classes,
    as_descriptions,
    as_fingerprint,
    as_levels,
    as_megabytes,
    as_name,
    as_path,
    check_ids,
    no_switch,
)
from edgeunidg.files import short_hash
from edgeunidg.options import Config, above_zero, needs, one_of, option
from edgeunidg.secret import Secret, revealed
from edgeunidg.types import Box

BATCH_SIZE = 32
MAX_BATCH_SIZE = 128
MOST_DIGITS = 12
_SALT = secrets.token_hex()  # so that a revision tells nothing of a password


def gpu_index(device: str) -> int | None:
    """The GPU that a device's name asks for, or that `auto` would take."""
    match = re.fullmatch(r"cpu|auto|cuda(?::([0-9]+))?", device)
    if match is None:
        raise UserError(f"Unknown device {device!r}. Give auto, cpu, cuda or cuda:N.")
    return None if device == "cpu" else int(match[1] or 0)


Name = Annotated[str, AfterValidator(as_name)]
CertificateFingerprint = Annotated[str | None, AfterValidator(as_fingerprint)]
CropBox = Annotated[Box | None, BeforeValidator(as_box)]
_Path = Annotated[Path | None, BeforeValidator(as_path)]
_Levels = Annotated[tuple[float, float] | None, BeforeValidator(as_levels)]
Turn = Annotated[
    int, needs((0, 90, 180, 270).__contains__, "The turn is {}. Give 0, 90, 180 or 270 degrees clockwise.")
]
_NOT_NEGATIVE = needs(lambda x: 0 <= x < math.inf, "It cannot be negative, or endless. Give 0 or more.")


class PredictorConfig(Config):
    classes: Annotated[tuple[str, ...], BeforeValidator(as_classes)] = option(
        (), "The classes to teach. Without a model, it starts from these and learns from your labels.", "A,B"
    )
    descriptions: Annotated[tuple[tuple[str, str], ...], BeforeValidator(as_descriptions)] = ()
    """Each class with its words, if `classes` was given as a table."""
    backbone: str | None = option(
        None, "The encoder for --classes without a model, as in `train`. [default: mobilenet-v3]", "NAME"
    )
    levels: _Levels = option(
        None, "The values that become black and white, in 16-bit or float pictures. [default: the model's]", "LOW,HIGH"
    )
    method: str = option("unidg-live", "unidg-live, unidg, tent, none, or another of docs/methods.md.", "NAME")
    smooth: bool = option(True, "Let consecutive frames support each other.")
    max_error: Annotated[
        float, needs(lambda x: 0 < x <= 0.1, "The share of wrong labels is {}. Give one up to 0.1, as 0.01 for 1%.")
    ] = option(0.01, "The share of `ok` labels that may be wrong.", "SHARE")
    hold: Annotated[float, needs(lambda x: x >= 0, "The time to hold a state is {}. Give 0 seconds or more.")] = option(
        10.0, "How long the last trusted state outlasts doubt.", "SECONDS"
    )
    skip_still: bool = option(True, "Let unidg-live reuse a picture that has changed only by noise.")
    batch_size: Annotated[
        int | None, needs(lambda n: 1 <= n <= MAX_BATCH_SIZE, f"The batch size is {{}}. Give 1 to {MAX_BATCH_SIZE}.")
    ] = option(None, "Images predicted together. [default: 32; one frame's on a camera]", "N")
    lr: Annotated[
        float | None, needs(lambda x: 0 <= x < math.inf, "The learning rate is {}. Give 0 or more, such as 5e-5.")
    ] = option(None, "Adam's learning rate. [default: 5e-5; tent, tast, roid and rotta 1e-3]", "RATE")
    adapt_budget: Annotated[
        float | None, needs(lambda x: 0 < x <= 1, "The adaptation budget is {}. Give a share above 0 and up to 1.")
    ] = option(0.5, "On a camera, the share of the time that unidg-live may learn.", "SHARE")
    learn_batch: Annotated[int, needs(lambda n: 8 <= n <= 128, "The learning batch is {}. Give 8 to 128 frames.")] = (
        option(32, "Frames in a step of unidg-live, 8 to 128. Fewer need less memory.", "N")
    )
    gradients: Annotated[str, one_of("gradients", "all", "norm", "none")] = option(
        "all", "What unidg-live trains: all, norm or none.", "WHICH"
    )
    seed: Annotated[int, needs(lambda n: abs(n) < 2**63, "The seed is {}. Give a smaller one.")] = option(
        0, "Seeds every random choice.", "N"
    )
    device: str = option("auto", "auto, cpu, cuda or cuda:N.", "NAME")
    reference: Annotated[str, one_of("reference", "auto", "onnx", "tensorrt", "torch")] = option(
        "auto", "What runs the frozen reference: auto, onnx, tensorrt or torch.", "NAME"
    )
    mixed_precision: bool = option(True, "On CUDA, run encoders in fp16.")
    graphs: bool = option(True, "On CUDA, capture the steps as graphs.")
    compile: bool = option(False, "Use torch.compile. Starting then takes minutes.")
    state: Annotated[_Path, BeforeValidator(no_switch)] = option(
        None, "Save what is learnt here, and resume from it.", "DIR"
    )
    save_every: Annotated[float, above_zero("The time between saves", "600")] = option(
        600.0, "Between saves. It also saves as it ends.", "SECONDS"
    )
    freeze: bool = option(False, "Predict with --state as it is, and learn nothing.")
    ask: bool = option(False, "Keep the pictures most worth a label, in --state's questions/.")
    remote_teaching: bool = option(False, "Take labels and commands from --serve and --mqtt.")
    examples_room: Annotated[float, BeforeValidator(as_megabytes), above_zero("The room for examples", "500")] = option(
        500.0, "Refuse new examples beyond this.", "MB"
    )
    retrain_after: Annotated[int | None, needs(lambda n: n >= 3, "--retrain-after is {}. Give 3 or more.")] = option(
        None, "Retrain by itself after this many new labels. [default: never, or 200 with --teacher]", "N"
    )
    retrain_data: _Path = option(None, "The model's training images, for retraining to mix in.", "DIR")
    teacher: _Path = option(None, "A larger model, which answers the questions. Retraining follows.", "MODEL")
    word_teacher: str = option(
        "google/siglip-base-patch16-224", "The SigLIP model that labels from the classes' descriptions.", "NAME"
    )
    teacher_budget: Annotated[
        float, needs(lambda x: 0 < x <= 1, "The teacher's budget is {}. Give a share above 0 and up to 1.")
    ] = option(0.1, "The share of the time that teachers may take.", "SHARE")

    @model_validator(mode="before")
    @classmethod
    def _classes_in_words(cls, values: Any) -> Any:
        """Classes that are set anew do not inherit the descriptions of others."""
        if not isinstance(values, Mapping) or "classes" not in values:
            return values
        if isinstance(classes := values["classes"], Mapping):
            return {**values, "classes": list(classes), "descriptions": classes}
        return {"descriptions": (), **values}

    @property
    def described(self) -> dict[str, str]:
        return dict(self.descriptions)

    @property
    def names_classes(self) -> bool:
        """Without a model, that means to start from nothing. The classes may be left for the labels to name."""
        return "classes" in self.model_fields_set

    @property
    def asks(self) -> bool:
        return self.ask or self.teacher is not None or bool(self.descriptions)


class SourceConfig(Config):
    turn: Turn = option(0, "Turn each frame clockwise by 90, 180 or 270, before any crop is cut.", "DEGREES")
    levels: _Levels = PredictorConfig.model_fields["levels"]  # type: ignore[assignment]
    crop: CropBox = option(None, "Use only this part of each frame, in pixels or in shares up to 1.", "X,Y,W,H")
    align: bool = option(True, "Keep the crops on their places if the camera is knocked.")
    max_frames: Annotated[int | None, needs(lambda n: n >= 1, "The frame limit is {}. Give 1 or more.")] = option(
        None, "Stop after this many frames.", "N"
    )
    max_fps: Annotated[float | None, above_zero("The frame rate's limit", "5")] = option(
        None, "Use at most this many frames a second.", "N"
    )
    camera_password: Secret | None = option(None, "For the URL's user. Other users can read a command line.", "TEXT")
    camera_fingerprint: CertificateFingerprint = option(
        None, "Trust only this certificate, such as the camera's self-signed one.", "SHA256"
    )
    camera_timeout: Annotated[float, above_zero("The camera's timeout", "5")] = option(
        5.0, "Reconnect after this long without a frame.", "SECONDS"
    )
    wait_for_camera: bool = option(False, "Wait for a local camera that is missing at the start.")
    follow: bool = option(False, "Go on reading a folder, a glob or an image as a camera writes to it.")
    decoder: Annotated[str, one_of("decoder", "auto", "ffmpeg", "gstreamer")] = option(
        "auto", "For a network camera: ffmpeg, as auto is, or gstreamer for a Jetson's hardware.", "NAME"
    )


class StreamConfig(SourceConfig, PredictorConfig):
    """The keywords of `edgeunidg.stream`."""


class RegionConfig(PredictorConfig):
    name: Name | None = None
    """It is shown in the place of the table's key, and is not inherited."""
    model: _Path = option(
        None, "A model file, or a folder from `export`, which needs no torch. [default: ImageNet MobileNetV3]", "PATH"
    )
    crop: CropBox = SourceConfig.model_fields["crop"]  # type: ignore[assignment]
    changes_only: bool = option(False, "Write a record only when the label changes.")
    min_confidence: Annotated[
        float, needs(lambda x: 0 <= x <= 1, "The least confidence is {}. Give a share from 0 to 1, such as 0.8.")
    ] = option(0.0, "Leave less confident labels out of records and MQTT.", "SHARE")

    def revision(self) -> str:
        """It changes with what the page can set."""
        return short_hash((self.name, self.crop, self.model, self.classes, self.descriptions))


class ValueSettings(Config):
    """A count has `count`, and a meter has `digits`."""

    count: str | None = None
    regions: tuple[str, ...] = ()
    digits: Annotated[
        tuple[str, ...], needs(lambda x: len(x) <= MOST_DIGITS, f"A meter has at most {MOST_DIGITS} digits.")
    ] = ()
    decimals: Annotated[int, needs(lambda n: 0 <= n <= MOST_DIGITS, "There cannot be {} decimals. Give 0 or more.")] = 0
    rising: bool = True
    max_rate: Annotated[float | None, above_zero("The rate's limit", "4")] = None
    unit: str | None = None
    device_class: str | None = None
    """For Home Assistant, where the unit leaves it open."""

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> "ValueSettings":
        if bool(self.count) == bool(self.digits):
            raise ValueError("Give either `count`, with a class, or `digits`, with a meter's regions.")
        others = {"decimals", "rising", "max_rate"} if self.count else {"regions"}
        for key in others & self.model_fields_set:
            raise ValueError(f"{key.replace('_', '-')!r} is not for a {'count' if self.count else 'meter'}. Delete it.")
        return self


class ValueConfig(ValueSettings):
    name: Name | None = Field(None, exclude=True)

    def revision(self) -> str:
        return short_hash((self.name, self.model_dump()))


class CameraConfig(SourceConfig, RegionConfig):
    source: SecretAddress | None = option(
        None,
        "`camera`, an index or device, rtsp://, http://, csi://N, a GStreamer pipeline, a video, an image, a folder, "
        "a glob or a .txt.",
        "SRC",
    )
    labels: _Path = option(None, "True labels, for scoring only: a CSV, or the class folders' parent.", "CSV|DIR")
    video: _Path = option(None, "An annotated video: .mp4, .mov, .mkv or .avi.", "FILE")
    max_frame_age: Annotated[float | None, needs(lambda x: x > 0, "The frame age is {}. Give seconds above 0.")] = (
        option(None, "/healthz fails beyond this. [default: 10, or three frames]", "SECONDS")
    )
    start_time: str | None = option(None, "When a recording began, or `pictures` for their own times.", "TIME")
    frame_interval: Annotated[float | None, above_zero("The time between frames", "300")] = option(
        None, "The real time between the frames of a time-lapse or a folder.", "SECONDS"
    )
    regions: Annotated[dict[str, RegionConfig], AfterValidator(check_ids)] = Field(default={})
    values: Annotated[dict[str, ValueConfig], AfterValidator(check_ids)] = Field(default={})

    def revision(self) -> str:
        access = revealed(self.source), revealed(self.camera_password), self.camera_fingerprint
        return short_hash((_SALT, self.name, self.turn, access))

    def check_values(self, where: str) -> None:
        """Of a camera with all that it inherits. `where` starts the keys in a message."""
        for name, value in self.values.items():
            named = value.digits or value.regions
            key = f"{where}values.{name}.{'digits' if value.digits else 'regions'}"
            if name.casefold() in map(str.casefold, self.regions):
                raise UserError(f"'{where}values.{name}' has the name of a region. Rename one.")
            for region in named:
                if region not in self.regions:
                    raise UserError(f"{key!r}: there is no region {region!r}.{suggest(region, self.regions)}")
                if named.count(region) > 1:
                    raise UserError(f"{key!r} has {region!r} twice. Name each region once.")

    def all_regions(self) -> dict[str | None, RegionConfig]:
        """Each with what it inherits. A camera that lists none has one without a name."""
        shared = self.model_copy(update={"name": None})
        return {key: region.under(shared) for key, region in self.regions.items() or [(None, RegionConfig())]}


class SiteConfig(CameraConfig):
    out: _Path = option(None, "Records: .jsonl, .csv, or - for JSONL on stdout.", "FILE")
    show: bool = option(False, "Show the frames in a window; Q stops.")
    max_file_size: Annotated[float, BeforeValidator(as_megabytes), _NOT_NEGATIVE] = option(
        100.0, "Start a camera's files anew at this size. With 0, each start overwrites the one file.", "MB"
    )
    keep: Annotated[int, _NOT_NEGATIVE] = option(5, "Earlier files of that size to keep; 0 keeps none.", "N")
    serve: str | None = option(None, "A live page, /metrics and /healthz; alone, on 8080.", "[[HOST:]PORT]")
    token: Secret | None = option(None, "What --serve asks of its viewers. Needed beyond loopback.", "TEXT")
    mqtt: Annotated[SecretAddress | None, BeforeValidator(no_switch)] = option(
        None, "Publish label changes to mqtt://user@host:port.", "URL"
    )
    mqtt_topic: str | None = option(None, "The topics' prefix. [default: edgeunidg/HOSTNAME]", "TEXT")
    mqtt_password: Secret | None = option(None, "For the broker's user.", "TEXT")
    mqtt_discovery: bool = option(False, "Show each camera as a device in Home Assistant.")
    mqtt_discovery_prefix: Annotated[
        str, needs(lambda x: bool(re.fullmatch(r"[\w-]+(/[\w-]+)*", x)), "{!r} cannot be the discovery prefix.")
    ] = option("homeassistant", "The topic that Home Assistant watches.", "TEXT")
    history_days: Annotated[float, needs(lambda x: x >= 0, "The history cannot last {} days. Give 0 or more.")] = (
        option(400.0, "How long --state keeps the history; 0 records none.", "DAYS")
    )
    cameras: Annotated[dict[str, CameraConfig], AfterValidator(check_ids)] = Field(default={})

    def all_cameras(self) -> dict[str | None, CameraConfig]:
        """Each with what it inherits. A site that lists none has one, which has a name only if it has regions."""
        only = [("camera" if self.regions else None, CameraConfig(name=self.name))]
        shared = self.model_copy(update={"name": None})
        return {key: camera.under(shared) for key, camera in self.cameras.items() or only}

    def broker_revision(self) -> str:
        return short_hash((_SALT, revealed(self.mqtt), revealed(self.mqtt_password), self.remote_teaching))
