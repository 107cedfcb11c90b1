"""`edgeunidg state`"""

import time
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edgeunidg.cli import console
from edgeunidg.errors import UserError

if TYPE_CHECKING:
    from edgeunidg.state.folder import StateFolder

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Inspect, freeze or reset what a stream has saved.")
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The folder of `stream --state`.", show_default=False)]


def _open(path: Path) -> list["StateFolder"]:
    """A site has one for each predictor."""
    if not path.is_dir():
        raise UserError(f"{path} is not a folder. Give the one that `stream --state` uses.")
    from edgeunidg.state.site import folders_in

    return folders_in(path)


@app.command()
def show(path: Folder) -> None:
    """Describe the newest save that is whole."""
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
        if aside := sorted(file.name for file in folder.path.glob("*.state-*.safetensors")):
            console.say(f"Set aside: {', '.join(aside)}")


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


@app.command()
def reset(path: Folder) -> None:
    """Start again from the model as it was trained. The saves are set aside, and not deleted."""
    folders = _open(path)
    with ExitStack() as stack:
        for folder in folders:  # all of a site, or none
            folder.lock()
            stack.callback(folder.unlock)
        for folder in folders:
            kept = f" The earlier saves are {folder.set_aside(saves, 'reset')}." if (saves := folder.saves()) else ""
            folder.freeze(False)
            console.say(f"{folder.path} is reset.{kept}")
