"""`edgeunidg state`"""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edgeunidg.cli import console
from edgeunidg.errors import UserError

if TYPE_CHECKING:
    from edgeunidg.runtime.saved import StateFolder

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Inspect, freeze or reset what a stream has saved.")
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The folder of `stream --state`.", show_default=False)]


def _open(path: Path) -> "StateFolder":
    if not path.is_dir():
        raise UserError(f"{path} is not a folder. Give the one that `stream --state` uses.")
    from edgeunidg.runtime.saved import StateFolder

    return StateFolder(path)


@app.command()
def show(path: Folder) -> None:
    """Describe the newest save that is whole."""
    folder = _open(path)
    if save := folder.newest():
        console.say(f"Save: {save.path}, {time.strftime('%Y-%m-%d %H:%M:%S %Z', time.localtime(save.time))}")
        console.say(f"Method: {save.owner.method}")
        console.say(f"Model: {save.owner.model}")
        console.say(f"Steps: {save.tensors['adapter.steps']}, on {save.tensors['adapter.learnt']} frames")
        if save.tensors["shift.seen"]:
            console.say(f"Shift: {max(0.0, float(save.tensors['shift.level'])):.2f}")
    else:
        console.say(f"{path} holds no saved state.")
    console.say(f"Frozen: {'yes' if folder.frozen else 'no'}")
    if aside := sorted(file.name for file in path.glob("*.state-*.safetensors")):
        console.say(f"Set aside: {', '.join(aside)}")


@app.command()
def freeze(path: Folder) -> None:
    """Go on predicting with what has been learnt, and learn no more. A running stream follows at once."""
    _open(path).freeze(True)
    console.say(f"{path} is frozen.")


@app.command()
def unfreeze(path: Folder) -> None:
    """Learn again."""
    _open(path).freeze(False)
    console.say(f"{path} is not frozen.")


@app.command()
def reset(path: Folder) -> None:
    """Start again from the model as it was trained. The saves are set aside, and not deleted."""
    folder = _open(path)
    folder.lock()
    try:
        kept = f" The earlier saves are {folder.set_aside(saves, 'reset')}." if (saves := folder.saves()) else ""
        folder.freeze(False)
    finally:
        folder.unlock()
    console.say(f"{path} is reset.{kept}")
