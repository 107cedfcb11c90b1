"""A site's state: a folder for each predictor, as `cameras/CAMERA/MODEL`."""

from pathlib import Path

from edgeunidg.config import CameraConfig
from edgeunidg.errors import UserError
from edgeunidg.state.folder import StateFolder
from edgeunidg.state.view import ViewFile


def predictor_folder(root: Path, camera: str, model: str) -> Path:
    return root / "cameras" / camera / model


def state_root(camera: CameraConfig) -> Path | None:
    return camera.state or next((region.state for region in camera.regions.values() if region.state), None)


def camera_folder(name: str | None, camera: CameraConfig) -> Path | None:
    """It holds the folders of the camera's predictors. None if it has no state."""
    root = state_root(camera)
    return root / "cameras" / name if root and name else root


def view_file(name: str | None, camera: CameraConfig) -> ViewFile | None:
    folder = camera_folder(name, camera)
    return ViewFile(folder) if folder else None


def folders_in(root: Path, version: int | None = None) -> list[StateFolder]:
    """A site's, and `root` itself if a single stream has saved there or there is no other."""
    below = [StateFolder(path, version) for path in sorted(root.glob("cameras/*/*")) if path.is_dir()]
    own = StateFolder(root, version)
    return [own, *below] if not below or own.saves() or own.versions.numbers() else below


def one_folder(root: Path, version: int | None = None) -> StateFolder:
    folder, *others = folders_in(root, version)
    if others and folder.path != root:
        raise UserError(f"{root} holds a whole site's state. Give one predictor's folder, such as {folder.path}.")
    return folder
