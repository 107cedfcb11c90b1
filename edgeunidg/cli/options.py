"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

from edgeunidg.cli.flags import described, flag
from edgeunidg.config import PredictorConfig

SMALL_BACKBONE = "mobilenetv3_small_100"


def comma_list(text: str) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, text.split(",")))))


def levels_of(text: str | None) -> tuple[float, float] | None:
    return PredictorConfig.of({"levels": text}, flag).levels


Device = Annotated[str, described("device")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, help="Seeds every random choice.")]
Holdout = Annotated[str | None, Option(metavar="DOMAIN", help="A domain of --data to leave out.")]
Layout = Annotated[str, Option(metavar="HOW", help="How to read --data's folders: auto, class or domain/class.")]
ModelOut = Annotated[Path, Option(metavar="MODEL", help="The model file to write, such as model.safetensors.")]
LearnBatch = Annotated[int, described("learn_batch")]
Gradients = Annotated[str, described("gradients")]
Reference = Annotated[str, described("reference")]
Compile = Annotated[bool, described("compile")]
Backbone = Annotated[str, Option(help="A timm architecture, which gets random weights.")]
Size = Annotated[int | None, Option(min=8, max=4096, metavar="PX", help="[default: the backbone's own]")]
TimedModel = Annotated[Path | None, Option(help="A model file, in place of --backbone and --size.")]
SourceName = Annotated[str, described("source", envvar="EDGEUNIDG_SOURCE")]
CameraPassword = Annotated[str | None, described("camera_password", envvar="EDGEUNIDG_CAMERA_PASSWORD")]
CameraFingerprint = Annotated[str | None, described("camera_fingerprint", envvar="EDGEUNIDG_CAMERA_FINGERPRINT")]
CameraTimeout = Annotated[float, described("camera_timeout")]
Decoder = Annotated[str, described("decoder")]
Crop = Annotated[str | None, described("crop")]
Turn = Annotated[int, described("turn")]
Levels = Annotated[str | None, described("levels")]
FittedLevels = Annotated[
    str | None, Option(metavar="LOW,HIGH", help="Black and white in 16-bit or float pictures. [default: fitted]")
]
MaxFps = Annotated[float | None, described("max_fps")]
Pretrained = Annotated[bool, Option(help="Start from the backbone's weights, not random ones.")]
Penalty = Annotated[float | None, Option(help="The weight of CORAL's or MIRO's penalty. [default: 1; 0.1]")]
BatchNorm = Annotated[str, Option(help="While training, its statistics are `training` or `frozen`.")]
Average = Annotated[bool, Option(help="Keep a moving average of the weights.")]
LearningRate = Annotated[float | None, described("lr")]
