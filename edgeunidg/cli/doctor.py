"""`edgeunidg doctor`"""

from typing import Annotated

import typer
from typer import Option

from edgeunidg.cli import checks, console
from edgeunidg.cli.options import CameraFingerprint, CameraPassword

_STYLES = {"ok": "green", "note": "yellow", "failed": "red"}


def run(
    source: Annotated[
        str | None, Option(metavar="SRC", envvar="EDGEUNIDG_SOURCE", help="A camera to try. [default: the local ones]")
    ] = None,
    camera_password: CameraPassword = None,
    camera_fingerprint: CameraFingerprint = None,
) -> None:
    """Try torch, ONNX Runtime, OpenCV and the cameras, and give the cure for whatever fails."""
    cameras = [source] if source else checks.local_cameras()
    verdicts = [_report(name, checks.run(name)) for name in checks.CHECKS]
    verdicts += [_report("Camera", checks.run("camera", name, camera_password, camera_fingerprint)) for name in cameras]
    if not cameras:
        _report("Camera", checks.Finding("note", "none is plugged in", "Try a network camera with --source."))
    if "failed" in verdicts:
        raise typer.Exit(1)


def _report(name: str, finding: checks.Finding) -> str:
    console.say(f"{finding.verdict:<7}{name}: {finding.text}", _STYLES[finding.verdict])
    if finding.cure:
        console.say(f"{'':<7}{finding.cure}")
    return finding.verdict
