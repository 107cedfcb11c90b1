"""`edgeunidg state`"""

import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edgeunidg.cli import console
from edgeunidg.errors import UserError

if TYPE_CHECKING:
    from edgeunidg.state.folder import StateFolder

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Inspect or change what a stream has saved.")
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The folder of `stream --state`.", show_default=False)]


def _open(path: Path, version: int | None = None) -> list["StateFolder"]:
    """A site has one for each predictor."""
    if not path.is_dir():
        raise UserError(f"{path} is not a folder. Give the one that `stream --state` uses.")
    from edgeunidg.state.site import folders_in

    return folders_in(path, version)


@app.command()
def show(path: Folder) -> None:
    """Describe the newest save that is whole, the examples, the retrained versions and the history."""
    for folder in _open(path):
        if save := folder.newest():
            console.say(f"Save: {save.path}, {time.strftime('%Y-%m-%d %H:%M:%S %Z', time.localtime(save.time))}")
            console.say(f"Method: {save.owner.method}")
            console.say(f"Model: {save.owner.model}")
            if save.crops:
                console.say("Crop: " + "; ".join(f"{name} {crop}".strip() for name, crop in save.crops.items()))
            console.say(f"Steps: {save.tensors['adapter.steps']}, on {save.tensors['adapter.learnt']} frames")
            if save.tensors["shift.seen"]:
                console.say(f"Shift: {max(0.0, float(save.tensors['shift.level'])):.2f}")
        else:
            console.say(f"{folder.path} holds no saved state.")
        console.say(f"Frozen: {'yes' if folder.frozen else 'no'}")
        if aside := sorted(file.name for file in folder.home.glob("*.state-*.safetensors")):
            console.say(f"Set aside: {', '.join(aside)}")
        _show_teaching(folder)
    _show_history(path)


def _show_history(path: Path) -> None:
    from edgeunidg.history.clock import local
    from edgeunidg.history.queries import read

    try:
        with read(path) as history:
            if known := history.extent(history.series):
                console.say(f"History: from {local(known[0])} to {local(known[1])}")
    except UserError as error:
        console.say(f"History: {error}")


def _show_teaching(folder: "StateFolder") -> None:
    from edgeunidg.teaching.audits import accuracy, audited, describe
    from edgeunidg.teaching.examples import Examples

    if examples := Examples(folder.path).by_id.values():
        counts = sorted(Counter(example.label for example in examples).items())
        console.say("Examples: " + ", ".join(f"{label} ({count})" for label, count in counts))
    if found := accuracy(audited(examples)):
        console.say(describe(found))
    for number in folder.versions.numbers():
        console.say(
            f"Version {number}{', current' * (number == folder.version)}: {folder.versions.read(number).detail}"
        )


@app.command()
def revert(
    path: Folder, to: Annotated[int | None, typer.Option(min=0, metavar="N", help="[default: the one before]")] = None
) -> None:
    """Go back to an earlier version of a retrained model; 0 is the model as given. A running stream follows."""
    from edgeunidg.state.site import one_folder

    _open(path, 0)
    versions = one_folder(path, 0).versions
    versions.revert() if to is None else versions.choose(to)
    console.say(f"Version {versions.current()} is the current one.")


@app.command()
def freeze(path: Folder) -> None:
    """Go on predicting with what has been learnt, and learn no more. A running stream follows at once."""
    for folder in _open(path):
        folder.freeze(True)
        console.say(f"{folder.path} is frozen.")


@app.command()
def unfreeze(path: Folder) -> None:
    """Learn again."""
    for folder in _open(path):
        folder.freeze(False)
        console.say(f"{folder.path} is not frozen.")


@app.command("accept-view")
def accept_view(
    path: Folder,
    camera: Annotated[str | None, typer.Option(metavar="NAME", help="Which, if there are several.")] = None,
) -> None:
    """Take what a camera now shows for its view, if that is lost. A running stream follows at once."""
    from edgeunidg.state.view import views_in

    _open(path, 0)
    views = views_in(path)
    if not views:
        raise UserError(f"{path} holds no view. Give the top of the state, of a camera that has a crop.")
    meant = [file for name, file in views.items() if camera in (None, name)]
    if len(meant) != 1:
        raise UserError(f"Give --camera one of those with a view in {path}: {', '.join(map(str, views))}.")
    meant[0].accept()
    console.say("If the view is lost, the camera's next frame is accepted as its view.")


@app.command()
def turn(path: Folder, degrees: Annotated[int, typer.Argument(help="90, 180 or 270, clockwise.")]) -> None:
    """Turn the examples that were cut from frames, at the next start. A change of --turn does that by itself."""
    from edgeunidg.config import SourceConfig
    from edgeunidg.state.site import one_folder
    from edgeunidg.state.turn import turn_later

    _open(path, 0)
    turn_later(one_folder(path, 0).path, SourceConfig.of({"turn": degrees}, lambda _: "DEGREES").turn)
    console.say(f"The examples will be turned by {degrees} degrees when the stream next starts.")


@app.command()
def reset(path: Folder) -> None:
    """Start again from the model as it was trained. The saves are set aside, and examples and history stay."""
    from edgeunidg.state.appearance import appearance_files

    folders = _open(path, 0)
    with ExitStack() as stack:
        for folder in folders:  # all of a site, or none
            folder.lock()
            stack.callback(folder.unlock)
        for folder in folders:
            saves = folder.saves() + appearance_files(folder.path)
            kept = f" The earlier saves are {folder.set_aside(saves, 'reset')}." if saves else ""
            folder.freeze(False)
            folder.drop_fallback()
            folder.versions.choose(0)
            console.say(f"{folder.path} is reset.{kept}")
