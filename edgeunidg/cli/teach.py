"""`edgeunidg teach`, `withdraw`, `class` and `retrain`. They work on a state folder, whether or not a stream runs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from edgeunidg.cli import console
from edgeunidg.cli.flags import described, flag
from edgeunidg.cli.options import Device, Seed, levels_of
from edgeunidg.config import PredictorConfig
from edgeunidg.errors import UserError

if TYPE_CHECKING:
    from edgeunidg.teaching.commands import Command
    from edgeunidg.teaching.inbox import Reply

State = Annotated[Path, Option(metavar="DIR", help="The folder of `stream --state`, or of one model of a site.")]
Name = Annotated[str, Argument(metavar="CLASS")]
classes = Typer(no_args_is_help=True, rich_markup_mode=None, help="Add, rename, merge, delete or restore a class.")
_AT_ONCE = 50  # pictures


def _folder(state: Path) -> Path:
    from edgeunidg.state.site import one_folder

    return one_folder(state).path


def _send(state: Path, commands: Sequence["Command"], room_mb: float = math.inf) -> "Reply":
    from edgeunidg.teaching.inbox import send

    return send(_folder(state), commands, room_mb)


def _ids_by_file(state: Path) -> dict[Path, str]:
    from edgeunidg.teaching.examples import Examples

    return {example.path.resolve(): id for id, example in Examples(_folder(state)).by_id.items()}


def teach(
    images: Annotated[
        list[Path],
        Argument(metavar="IMAGE...", help="Pictures of the region, questions, examples, or folders of any of these."),
    ],
    state: State,
    label: Annotated[
        str | None, Option(help="Their class. A new name adds one. [default: the class folder that each is in]")
    ] = None,
    who: Annotated[str, Option(help="Who gives the label.")] = "command line",
    examples_room: Annotated[float, described("examples_room")] = 500.0,
    levels: Annotated[
        str | None, Option(metavar="LOW,HIGH", help="For 16-bit or float pictures: those of the model or the stream.")
    ] = None,
) -> None:
    """Give pictures a label, or change the one that they have."""
    from edgeunidg.pictures.decoding import read_greys
    from edgeunidg.pictures.levels import Scale
    from edgeunidg.teaching.classes import as_label
    from edgeunidg.teaching.commands import Teach
    from edgeunidg.teaching.pictures import Picture

    PredictorConfig.of({"examples_room": examples_room}, flag)
    labelled = [(path, as_label(name)) for given in images for path, name in _labelled(given, label)]
    known, scale = _ids_by_file(state), Scale(levels_of(levels))

    def picture(path: Path) -> Picture:
        found = Picture.read(path, scale)
        return replace(found, origin=replace(found.origin, source=found.origin.source or str(path.absolute())))

    for path, _ in labelled:  # all, before any is kept
        picture(path)
        if (
            not (levels or path.resolve() in known)
            and (values := read_greys(path)) is not None
            and scale.misfit(values)
        ):
            raise UserError(f"{path} {scale.misfit(values)} They must be those of the stream, or of its model.")
    for start in range(0, len(labelled), _AT_ONCE):
        part = labelled[start : start + _AT_ONCE]
        commands = [Teach(known.get(path.resolve()) or picture(path), name, who) for path, name in part]
        reply = _send(state, commands, examples_room)
        for name in reply["added"]:
            console.say(f"{name} is a new class.", "yellow")
        for (path, _), example in zip(part, reply["examples"], strict=True):
            console.say(f"{path} is {example['label']}, with the id {example['id']}.")


def _labelled(given: Path, label: str | None) -> Iterator[tuple[Path, str]]:
    from urllib.parse import unquote

    from edgeunidg.data.folders import scan

    paths = [given]
    if given.is_dir():
        listing = scan(given)
        paths = listing.images
        if not paths:
            raise UserError(f"{given} has no images.{listing.remarks()}")
        console.say(f"Read {len(paths)} images from {given}.{listing.remarks()}")
    for path in paths:
        if label is None and given in (path, path.parent):
            raise UserError(f"{path} is in no class folder. Give --label, or a folder that holds class folders.")
        yield path, unquote(path.relative_to(given).parts[0]) if label is None else label


def withdraw(
    examples: Annotated[list[str], Argument(metavar="EXAMPLE...", help="Their ids or their files.")], state: State
) -> None:
    """Take labels back, and delete their pictures."""
    from edgeunidg.teaching.commands import Withdraw

    known = _ids_by_file(state)
    ids = dict.fromkeys(known.get(Path(given).resolve(), given) for given in examples)
    if unknown := [id for id in ids if id not in known.values()]:
        raise UserError(f"There is no example {unknown[0]!r}. Give the id or the file of one.")
    for example in _send(state, list(map(Withdraw, ids)))["examples"]:
        console.say(f"{example['id']} is no longer an example of {example['label']}.")


@classes.command()
def add(name: Name, state: State) -> None:
    """Add a class. `teach` does that too, unless the name looks like a slip for another's."""
    from edgeunidg.teaching.commands import AddClass

    _send(state, [AddClass(name)])
    console.say(f"{name} is a class.")


@classes.command()
def rename(name: Name, to: Annotated[str, Argument(metavar="NEW-NAME")], state: State) -> None:
    """Rename a class. If there is one of the new name, the two are merged."""
    from edgeunidg.teaching.commands import RenameClass

    _send(state, [RenameClass(name, to)])
    console.say(f"What was {name} is now {to}.")


@classes.command()
def delete(name: Name, state: State) -> None:
    """Delete a class, with its examples. It is no longer predicted, even if the model has it."""
    from edgeunidg.teaching.commands import DeleteClass

    _send(state, [DeleteClass(name)])
    console.say(f"{name} is deleted. For a week, `edgeunidg class restore` can bring it back with its examples.")


@classes.command()
def restore(name: Name, state: State) -> None:
    """Undo the merging or deleting of a class."""
    from edgeunidg.teaching.commands import RestoreClass

    _send(state, [RestoreClass(name)])
    console.say(f"{name} is a class again.")


def retrain(
    state: State,
    model: Annotated[
        Path | None, Option(metavar="PATH", help="What `stream --model` is given, if anything: a file or an export.")
    ] = None,
    backbone: Annotated[str | None, described("backbone")] = None,
    data: Annotated[Path | None, described("retrain_data")] = None,
    device: Device = "auto",
    seed: Seed = 0,
) -> None:
    """Fine-tune on the state's examples. A running stream takes the new version."""
    from edgeunidg.jobs import give_way

    if not state.is_dir():
        raise UserError(f"{state} is not a folder. Give the one that `stream --state` uses.")
    give_way()
    from edgeunidg.runtime import retrain_job

    config = PredictorConfig(backbone=backbone, device=device, seed=seed)
    console.say(retrain_job.retrain(model, _folder(state), data, config).detail)
