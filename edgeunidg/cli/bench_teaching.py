"""`edgeunidg bench streams --budgets`"""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from edgeunidg.bench.sites import report
from edgeunidg.bench.sites.recordings import Recording, read_crops
from edgeunidg.bench.sites.trials import PLANS, UNTAUGHT, Score, Setup, Trials
from edgeunidg.cli import console
from edgeunidg.errors import UserError, suggest
from edgeunidg.models.checkpoint import load_model


def measure(
    model: str,
    recordings: Sequence[Recording],
    regions: Path | None,
    limit: int | None,
    budgets: Sequence[str],
    plans: Sequence[str],
    setup: Setup,
    out: Path,
) -> None:
    if not all(text.isdecimal() and int(text) for text in budgets):
        raise UserError(f"The budgets are {','.join(budgets)}. Give whole numbers above 0, such as 10,30.")
    for plan in plans:
        if plan not in PLANS:
            raise UserError(f"Unknown plan {plan!r}. Choose from {', '.join(PLANS)}.{suggest(plan, PLANS)}")
    if "teacher" in plans and not setup.teacher:
        raise UserError("The plan `teacher` needs a model. Give --teacher.")
    crops, scores = read_crops(regions), list[Score]()
    with console.progress(len(recordings)) as update:
        for done, recording in enumerate(recordings):
            file = Path(model.replace("{domain}", recording.name))
            moments = recording.load(load_model(file).classes, crops, limit, setup.options["seed"])
            trials = Trials(recording.name, file, moments, setup.of(recording.name), out / "cells")
            choices = ["asked", "random", *["new"] * trials.has_new_classes]
            fitting = [name for name, plan in PLANS.items() if plan.choosing in choices]
            for plan in dict.fromkeys([*UNTAUGHT, *(plans or (["teacher"] if setup.teacher else fitting))]):
                for budget in [0] if plan in UNTAUGHT else map(int, budgets):
                    update(done, f"{recording.name}, {plan}, {budget} labels")
                    scores.append(trials.run(plan, budget))
    about = {"model": model, "data": recordings[0].data, "regions": regions, "limit": limit}
    about |= {
        "source": setup.source,
        "held_out": setup.held_out,
        "trunk": setup.trunk,
        "teacher": setup.teacher,
        **setup.options,
    }
    about |= {name: version(name) for name in ("edgeunidg", "torch", "timm")}
    report.write_report(scores, {name: str(x) if isinstance(x, Path) else x for name, x in about.items()}, out)
    for table in report.tables(scores):
        console.say(f"{table.title}. {table.note}", "bold")
        console.table(table.header, table.rows)
    console.say(f"In {out}: teaching.md, teaching.json and teaching.png.")
