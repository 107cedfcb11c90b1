"""`edgeunidg teach`, `withdraw` and `retrain`. They work on a state folder, which a running stream follows."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edgeunidg.cli import console
from edgeunidg.cli.flags import described, flag
from edgeunidg.cli.options import Device, Seed
from edgeunidg.config import PredictorConfig
from edgeunidg.errors import UserError

State = Annotated[Path, Option(metavar="DIR", help="The folder of `stream --state`, or of one model of a site.")]


def teach(
    images: Annotated[list[Path], Argument(metavar="IMAGE...", help="Pictures of the region, questions or examples.")],
    label: Annotated[str, Option(help="Their class. A new name adds one.")],
    state: State,
    who: Annotated[str, Option(help="Who gives the label.")] = "command line",
    examples_room: Annotated[float, described("examples_room")] = 500.0,
) -> None:
    """Give pictures a label, or change the one that they have."""
    from edgeunidg.state.site import one_folder
    from edgeunidg.teaching.examples import ExampleFolder, as_label
    from edgeunidg.teaching.pictures import Picture

    PredictorConfig.of({"examples_room": examples_room}, flag)
    name, folder = as_label(label), ExampleFolder(one_folder(state).path, examples_room)
    known = {example.path.resolve(): example.id for example in folder.examples().values()}
    pictures = [Picture.read(path) for path in images]  # all, before any is kept
    for path, picture in zip(images, pictures, strict=True):
        if id := known.get(path.resolve()):
            example = folder.relabel(id, name)
        else:
            origin = replace(picture.origin, source=picture.origin.source or str(path.absolute()))
            example = folder.add(replace(picture, origin=origin), name, who)
        console.say(f"{path} is {example.label}, with the id {example.id}.")


def withdraw(
    examples: Annotated[list[str], Argument(metavar="EXAMPLE...", help="Their ids or their files.")], state: State
) -> None:
    """Take labels back, and delete their pictures."""
    from edgeunidg.state.site import one_folder
    from edgeunidg.teaching.examples import ExampleFolder

    folder = ExampleFolder(one_folder(state).path)
    known = {example.path.resolve(): example.id for example in folder.examples().values()}
    for id in dict.fromkeys([folder.find(known.get(Path(given).resolve(), given)).id for given in examples]):
        console.say(f"{id} is no longer an example of {folder.withdraw(id).label}.")


def retrain(
    model: Annotated[Path, Option(metavar="PATH", help="What `stream --model` is given: a model file or an export.")],
    state: State,
    data: Annotated[Path | None, described("retrain_data")] = None,
    device: Device = "auto",
    seed: Seed = 0,
) -> None:
    """Fine-tune the model on the state's examples. A running stream takes the new version."""
    from edgeunidg.runtime.jobs import give_way
    from edgeunidg.state.site import one_folder

    if not state.is_dir():
        raise UserError(f"{state} is not a folder. Give the one that `stream --state` uses.")
    give_way()
    from edgeunidg.runtime import retrain_job

    console.say(retrain_job.retrain(model, one_folder(state).path, data, device, seed).detail)
