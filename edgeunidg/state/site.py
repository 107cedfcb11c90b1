"""A site's state: a folder for each predictor, as `cameras/CAMERA/MODEL`."""

from pathlib import Path

from edgeunidg.state.folder import StateFolder


def predictor_folder(root: Path, camera: str, model: str) -> Path:
    return root / "cameras" / camera / model


def folders_in(root: Path) -> list[StateFolder]:
    """A site's, and `root` itself if a single stream has saved there or there is no other."""
    below = [StateFolder(path) for path in sorted(root.glob("cameras/*/*")) if path.is_dir()]
    own = StateFolder(root)
    return [own, *below] if own.saves() or not below else below
