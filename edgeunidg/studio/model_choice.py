"""Giving the regions of a draft their models, so that no model loses its examples or takes over another's."""

from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path

from edgeunidg.config import CameraConfig, SiteConfig
from edgeunidg.errors import UserError
from edgeunidg.exporters.live_format import FOLDER
from edgeunidg.fields import as_classes, as_descriptions
from edgeunidg.runtime.groups import OF_THE_MODEL, planned_model
from edgeunidg.state.site import predictor_folder
from edgeunidg.studio.changes import NEW_MODEL
from edgeunidg.studio.document import Document, Keys
from edgeunidg.studio.model_view import ModelView


def model_files() -> list[str]:
    """Those that a region can be given, in the working folder."""
    files = [*Path().glob("*.safetensors"), *Path("models").glob("**/[!.]*.safetensors")]
    exports = [path.parent for pattern in ("*", "models/*") for path in Path().glob(f"{pattern}/{FOLDER}/")]
    return sorted(str(path) for path in (*files, *exports) if not {*path.parents} & {*exports})


class ModelChoice:
    def __init__(self, file: Document, site: SiteConfig, models: Sequence[ModelView]) -> None:
        self._file, self._site, self._models = file, site, models
        self._cameras, self._files = site.all_cameras(), model_files()
        self._new: dict[tuple[str | None, str], Path] = {}
        self._members: dict[Keys, ModelView] = {
            self._keys(model, id): model for model in models for id in model.plan.regions if id
        }
        self._members_before = dict(self._members)

    def copy(self, at: Keys, like: Keys) -> None:
        if like in self._members_before:
            self._members[at] = self._members_before[like]

    def choose(self, camera: str | None, at: Keys, chosen: str | None, classes: Sequence[str] | None) -> None:
        """For the region at these keys. None leaves a setting as it is."""
        own = [model for model in self._models if model.camera == camera]
        above = self._cameras.get(camera) or CameraConfig().under(self._site)
        shared = next((model for model in own if model.id == chosen), None)
        if shared and shared is not self._members.get(at):
            self._members[at], first = shared, next(iter(shared.plan.regions))
            for key in ("model", *OF_THE_MODEL):
                self._file.set((*at, key), first and self._file.get((*self._keys(shared, first), key), at_first=True))
        elif chosen is not None and not shared:
            path = self._path(camera, at[-1], chosen, own, above)
            if at not in self._members or path != self._members[at].config.model:
                self._members.pop(at, None)
                self._file.set((*at, "model"), None if path == above.model else path.as_posix() if path else "")
                classes = classes or ()
        if classes is not None and not shared:
            self._file.set((*at, "classes"), None if tuple(classes) == above.classes else list(classes))

    def describe(self, camera: str | None, at: Keys, texts: Mapping[str, str]) -> None:
        """The region keeps its classes. The `texts` go by their present names."""
        above = self._cameras.get(camera) or CameraConfig().under(self._site)
        model, written = self._members.get(at), self._file.get((*at, "classes"))
        keys = above.classes if written is None else as_classes(written)
        words = {key: texts.get(model.called(key) if model else key, "").strip() for key in keys}
        try:
            described = as_descriptions(words)
        except ValueError as error:
            raise UserError(str(error), field="descriptions") from error
        if written is not None or described != above.descriptions:
            self._file.set((*at, "classes"), words if described else list(keys))

    def keep_folders(self) -> None:
        """A group without a model has its folder named after a region. Once its regions change, a model names it."""
        members = {at: model for at, model in self._members.items() if self._file.get(at) is not None}
        changed = {model for _, model in members.items() ^ self._members_before.items()}
        for at, model in members.items():
            if model in changed and model.config.model is None and model.plan.name in model.plan.regions:
                self._file.set((*at, "model"), planned_model(model.camera, model.plan.name).as_posix())

    def class_key(self, camera: str | None, name: str) -> str:
        """What the site file must say for the class that is now called so."""
        having = (model for model in self._models if model.camera == camera and name in model.counts())
        return next((model.class_key(name) for model in having), name)

    def _keys(self, model: ModelView, region: str) -> Keys:
        return ("cameras", str(model.camera), "regions", region) if self._site.cameras else ("regions", region)

    def _path(
        self, camera: str | None, region: str, chosen: str, own: Sequence[ModelView], above: CameraConfig
    ) -> Path | None:
        """A new model is named after its first region, and never takes over an earlier one's file or examples."""
        if chosen in self._files or chosen in [str(model.config.model or "") for model in own]:
            return Path(chosen) if chosen else None
        if not chosen.startswith(NEW_MODEL):
            raise UserError("There is no such model any more. Choose another.", field="model")
        if (camera, chosen) not in self._new:
            stems = [path.stem for (other, _), path in self._new.items() if other == camera]
            stems += [*(model.plan.name for model in own), *(Path(file).stem for file in self._files)]
            for number in count(1):
                stem = region if number == 1 else f"{region}-{number}"
                saved = above.state and predictor_folder(above.state, camera or "camera", stem).exists()
                if not (saved or stem.casefold() in map(str.casefold, stems)):
                    break
            self._new[camera, chosen] = planned_model(camera, stem)
        return self._new[camera, chosen]
