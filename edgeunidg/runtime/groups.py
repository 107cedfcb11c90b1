"""Which of a site's regions share a predictor, and where each keeps its state."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from edgeunidg.config import CameraConfig, PredictorConfig, RegionConfig, SiteConfig
from edgeunidg.errors import UserError
from edgeunidg.runtime.loaders.choice import make_loader
from edgeunidg.runtime.wiring import Group
from edgeunidg.state.site import folders_in, predictor_folder
from edgeunidg.teaching.examples import FOLDER

log = logging.getLogger(__name__)

_Regions = dict[str | None, RegionConfig]
OF_THE_MODEL = tuple(key for key in PredictorConfig.model_fields if key not in ("smooth", "max_error", "hold"))
"""The settings that the regions of a group have in common."""


class GroupPlan(NamedTuple):
    """The regions of a camera that share a model, or classes without one. `config` names their own state folder."""

    name: str
    config: RegionConfig
    regions: _Regions
    from_nothing: bool

    @property
    def key(self) -> object:
        """A runner that was loaded for a plan with the same key serves this one too."""
        settings = (getattr(self.config, key) for key in OF_THE_MODEL if key != "remote_teaching")
        return self.name, self.from_nothing or self.config.model, *settings

    def load(self, opened: dict[object, object]) -> Group:
        """Groups that are given the same `opened` read each model once."""
        if not self.from_nothing:
            return Group(make_loader(self.config.model, self.config, opened), self.config, self.regions)
        if self.config.model:
            log.info("There is no %s, so %s learns from its examples alone.", self.config.model, self.name)
        config = self.config.model_copy(update={"classes": self.config.classes})
        return Group(make_loader(None, config, opened), config, self.regions)


Plans = Mapping[str | None, Sequence[GroupPlan]]
"""By camera."""


def plan_watching(site: SiteConfig) -> Plans:
    """For the page, where a camera with no regions, model or classes only shows its picture."""
    plans = plan_groups({name: x for name, x in site.all_cameras().items() if x.source}, site.state)
    return {
        name: [x for x in own if x.config.model or x.from_nothing or None not in x.regions]
        for name, own in plans.items()
    }


def plan_groups(cameras: Mapping[str | None, CameraConfig], root: Path | None) -> dict[str | None, list[GroupPlan]]:
    """Each camera's. `root` is the site's own state folder."""
    plans: dict[str | None, list[GroupPlan]] = {}
    for name, camera in cameras.items():
        groups: dict[object, _Regions] = defaultdict(dict)
        for key, region in camera.all_regions().items():
            groups[region.model.resolve() if region.model else frozenset(region.classes), region.method][key] = region
        configs = [_agreed(name, regions) for regions in groups.values()]
        plans[name] = []
        for config, regions in zip(configs, groups.values(), strict=True):
            title = _title(config, configs)
            if not config.model and {*config.classes} != {*camera.classes}:
                title = _after_a_region(list(map(str, regions)), root, str(name))
            if name and root and config.state == root:
                method = "" if config.method == PredictorConfig().method else f"-{config.method}"
                config = config.model_copy(update={"state": predictor_folder(root, name, title + method)})
            from_nothing = _is_yet_to_come(config.model, name) if config.model else config.names_classes
            plans[name].append(GroupPlan(title, config, regions, from_nothing))
    used = [path.resolve() for path in _folders(plans)]
    for path in _folders(plans):
        if used.count(path.resolve()) > 1:
            raise UserError(f"Two predictors would save to {path}. Set `state` once, at the top of the site file.")
    return plans


def warn_of_unused_state(plans: Plans, root: Path | None) -> None:
    used = [path.resolve() for path in _folders(plans)]
    for folder in folders_in(root) if root and root.is_dir() else ():
        if folder.path.resolve() not in used and (folder.saves() or (folder.path / FOLDER).is_dir()):
            log.warning("No camera or model of this run uses the state in %s. It is left as it is.", folder.path)


def _folders(plans: Plans) -> list[Path]:
    return [plan.config.state for own in plans.values() for plan in own if plan.config.state]


def planned_model(camera: str | None, name: str) -> Path:
    """A model that does not exist, and only names a group of regions and its folder."""
    return Path("models", camera or "camera", f"{name}.safetensors")


def _is_yet_to_come(model: Path, camera: str | None) -> bool:
    """The page names a model for each new group of regions. Any other missing file is a mistake."""
    return model.parent == Path("models", camera or "") and bool(camera) and not model.exists()


def _after_a_region(regions: list[str], root: Path | None, camera: str) -> str:
    """The first, unless another has given its name to a folder already."""
    return next((name for name in regions if root and predictor_folder(root, camera, name).is_dir()), regions[0])


def _agreed(camera: str | None, regions: _Regions) -> RegionConfig:
    (first, config), *others = regions.items()
    for name, other in others:
        for key in OF_THE_MODEL:
            if key not in ("classes", "descriptions") and getattr(other, key) != getattr(config, key):
                raise UserError(
                    f"The regions {first} and {name} of {camera} share a model, and so a predictor, but differ in "
                    f"{key.replace('_', '-')!r}. Set that for the camera."
                )
    classes = tuple(dict.fromkeys(name for region in regions.values() for name in region.classes))
    described: dict[str, str] = {}
    for id, region in regions.items():
        for name, text in region.descriptions:
            if described.setdefault(name, text) != text:
                raise UserError(
                    f"The region {id} of {camera} shares a predictor with one that describes {name!r} differently. "
                    "Set `classes` for the camera."
                )
    united = {"classes": classes, "descriptions": tuple(described.items())}
    return config.model_copy(update={key: x for key, x in united.items() if x != getattr(config, key)})


def _title(config: RegionConfig, others: list[RegionConfig]) -> str:
    """The model file's name, with its folder's if the camera has another of that name."""
    path = (config.model or Path("default")).absolute()
    twin = any(x.model and x.model.stem == path.stem and x.model.resolve() != path.resolve() for x in others)
    return f"{path.parent.name}-{path.stem}" if twin else path.stem
