"""What `stream` and `export` take from the working folder when they are not told what to run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from edgeunidg.cli import console, settings
from edgeunidg.config import SiteConfig
from edgeunidg.errors import UserError
from edgeunidg.models.backbones import DEFAULT_MODEL
from edgeunidg.runtime.groups import GroupPlan, plan_watching
from edgeunidg.runtime.site_file import read_site
from edgeunidg.state.folder import StateFolder
from edgeunidg.state.versions import MODEL

SITE = Path("site.toml")


class ToExport(NamedTuple):
    model: Path
    state: Path | None


def settings_to_stream(flags: Mapping[str, Any], config: Path | None) -> tuple[SiteConfig, Path | None]:
    """The settings, and the site file that they come from."""
    if config is None and SITE.is_file():
        typed = settings.load(flags, None, may_be_empty=True)
        if typed.source is None or _names_only_the_site_s_camera(typed):
            console.say(f"Running {SITE}.")
            flags, config = {name: value for name, value in flags.items() if name != "source"}, SITE
    given = settings.load(flags, config)
    if config is None and not (given.model or given.names_classes):
        cure = f"leave out --source to run {SITE}" if SITE.is_file() else "give --model, or run `edgeunidg start`"
        console.say(f"With no model, the labels are ImageNet's. For classes of your own, {cure}.")
    return given, config


def _names_only_the_site_s_camera(typed: SiteConfig) -> bool:
    """Any other source or model must stay out of the site's state and history."""
    if typed.model or typed.names_classes:
        return False
    try:
        cameras = read_site(SITE).all_cameras()
    except UserError:  # the file was not asked for, so it cannot stop the command
        return False
    return [camera.source for camera in cameras.values()] == [typed.source]


def model_to_export(state: Path | None) -> ToExport:
    """The site's one model, or the one that has this state. Without a site, it is `model.safetensors`."""
    if plans := _site_s_plans():
        return _of_the_site(_choose(plans, state))
    if Path(MODEL).is_file():
        return ToExport(Path(MODEL), state)
    raise UserError(
        f"There is no model in this folder. Give --model, or make one with `edgeunidg train --data IMAGES --out "
        f"{MODEL}`. For the pretrained ImageNet model, run `edgeunidg import {DEFAULT_MODEL} --out {MODEL}`."
    )


def _site_s_plans() -> list[GroupPlan]:
    from edgeunidg.studio.editing import DEFAULTS

    if not SITE.is_file():
        return []
    site = settings.load({}, SITE, may_be_empty=True).under(SiteConfig.of(DEFAULTS))
    plans = [plan for own in plan_watching(site).values() for plan in own]
    return [plan for plan in plans if plan.config.model or plan.from_nothing]


def _choose(plans: list[GroupPlan], state: Path | None) -> GroupPlan:
    folders = [Path(str(plan.config.state)) for plan in plans]
    chosen = [
        plan
        for plan, folder in zip(plans, folders, strict=True)
        if state is None or folder.resolve().is_relative_to(state.resolve())
    ]
    if len(chosen) != 1:
        raise UserError(
            f"Say which model of {SITE} to export. Give --state, with one of: {', '.join(map(str, folders))}."
        )
    return chosen[0]


def _of_the_site(plan: GroupPlan) -> ToExport:
    folder = StateFolder(str(plan.config.state))
    if plan.from_nothing:
        if not folder.version:
            raise UserError(
                f"{SITE} learns from its examples alone, and has no model yet. Make one with "
                f"`edgeunidg retrain --state {folder.path}`, and then export."
            )
        console.say(f"This is version {folder.version} as it was retrained, without what the site has learnt since.")
        return ToExport(folder.home / MODEL, None)
    model = Path(str(plan.config.model))
    if model.is_dir():
        raise UserError(f"{SITE} runs {model}, which is an export already. To export another model, give --model.")
    has_learnt = folder.path.is_dir() and (folder.version or folder.saves())
    return ToExport(model, folder.path if has_learnt else None)
