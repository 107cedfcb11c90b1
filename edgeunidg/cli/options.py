"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

SMALL_BACKBONE = "mobilenetv3_small_100"


def comma_list(text: str) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, text.split(",")))))


Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, help="Seeds every random choice.")]
Holdout = Annotated[str | None, Option(metavar="DOMAIN", help="A domain of --data to leave out.")]
ModelOut = Annotated[Path, Option(metavar="MODEL", help="The model file to write, such as model.safetensors.")]
LearnBatch = Annotated[int, Option(help="Frames in a step of unidg-live, 8 to 128. Fewer need less memory.")]
Gradients = Annotated[str, Option(help="What unidg-live trains: all, norm or none.")]
Reference = Annotated[str, Option(help="What runs the frozen reference: auto, onnx, tensorrt or torch.")]
Compile = Annotated[bool, Option("--compile", help="Use torch.compile. Starting then takes minutes.")]
Backbone = Annotated[str, Option(help="A timm architecture, which gets random weights.")]
Size = Annotated[int | None, Option(min=8, max=4096, metavar="PX", help="[default: the backbone's own]")]
TimedModel = Annotated[Path | None, Option(help="A model file, in place of --backbone and --size.")]
SourceName = Annotated[
    str,
    Option(
        metavar="SRC",
        envvar="EDGEUNIDG_SOURCE",
        help="`camera`, an index or device, rtsp://, http://, csi://N, a GStreamer pipeline, a video, an image, "
        "a folder, a glob or a .txt.",
    ),
]
CameraPassword = Annotated[
    str | None,
    Option(envvar="EDGEUNIDG_CAMERA_PASSWORD", help="For the URL's user. Other users can read a command line."),
]
CameraTimeout = Annotated[float, Option(metavar="SECONDS", help="Reconnect after this long without a frame.")]
Decoder = Annotated[str, Option(help="For a network camera: ffmpeg, gstreamer, or auto for a Jetson's hardware.")]
Crop = Annotated[
    str | None, Option(metavar="X,Y,W,H", help="Use only this part of each frame, in pixels or in shares up to 1.")
]
MaxFps = Annotated[float | None, Option(help="Use at most this many frames a second.")]
Pretrained = Annotated[bool, Option(help="Start from the backbone's weights, not random ones.")]
Penalty = Annotated[float | None, Option(help="The weight of CORAL's or MIRO's penalty. [default: 1; 0.1]")]
BatchNorm = Annotated[str, Option(help="While training, its statistics are `training` or `frozen`.")]
Average = Annotated[bool, Option(help="Keep a moving average of the weights.")]
LearningRate = Annotated[float | None, Option(help="Adam's learning rate. [default: 5e-5; tent and tast 1e-3]")]
