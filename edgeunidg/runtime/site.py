"""From a site's settings to its feeds."""

import logging
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from edgeunidg.config import CameraConfig, PredictorConfig, RegionConfig
from edgeunidg.errors import UserError
from edgeunidg.runtime.loading import make_loader
from edgeunidg.runtime.wiring import Group
from edgeunidg.state.site import folders_in, predictor_folder

log = logging.getLogger(__name__)

_Regions = dict[str | None, RegionConfig]


class Share(NamedTuple):
    """The regions of a camera that share a model. `config` names their own state folder."""

    config: RegionConfig
    regions: _Regions

    def load(self, opened: dict[str, object]) -> Group:
        """Shares that are given the same `opened` read each model once."""
        return Group(make_loader(self.config.model, self.config, opened), self.config, self.regions)


def plan_shares(cameras: Mapping[str | None, CameraConfig], root: Path | None) -> dict[str | None, list[Share]]:
    """Each camera's. `root` is the site's own state folder."""
    plan: dict[str | None, list[Share]] = {}
    for name, camera in cameras.items():
        shared: dict[tuple[Path | None, str], _Regions] = defaultdict(dict)
        for key, region in camera.all_regions().items():
            shared[region.model and region.model.resolve(), region.method][key] = region
        configs = [_agreed(name, regions) for regions in shared.values()]
        plan[name] = []
        for config, regions in zip(configs, shared.values(), strict=True):
            if name and root and config.state == root:
                folder = predictor_folder(root, name, _folder_name(config, configs))
                config = config.model_copy(update={"state": folder})
            plan[name].append(Share(config, regions))
    _check_folders([share.config.state for own in plan.values() for share in own if share.config.state], root)
    return plan


def _agreed(camera: str | None, regions: _Regions) -> RegionConfig:
    (first, config), *others = regions.items()
    for name, other in others:
        for key in PredictorConfig.model_fields.keys() - {"smooth"}:
            if getattr(other, key) != getattr(config, key):
                raise UserError(
                    f"The regions {first} and {name} of {camera} share a model, and so a predictor, but differ in "
                    f"{key.replace('_', '-')!r}. Set that for the camera."
                )
    return config


def _folder_name(config: RegionConfig, others: list[RegionConfig]) -> str:
    """The model file's name, with its folder's if the camera has another of that name, and any unusual method."""
    path = (config.model or Path("default")).absolute()
    twin = any(x.model and x.model.stem == path.stem and x.model.resolve() != path.resolve() for x in others)
    method = f"-{config.method}" * (config.method != PredictorConfig().method)
    return f"{path.parent.name}-" * twin + path.stem + method


def _check_folders(used: list[Path], root: Path | None) -> None:
    resolved = [path.resolve() for path in used]
    for path in used:
        if resolved.count(path.resolve()) > 1:
            raise UserError(f"Two predictors would save to {path}. Set `state` once, at the top of the site file.")
    for folder in folders_in(root) if root and root.is_dir() else ():
        if folder.path.resolve() not in resolved and folder.saves():
            log.warning("No camera or model of this run uses the state in %s. It is left as it is.", folder.path)
