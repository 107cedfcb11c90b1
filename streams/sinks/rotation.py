"""Output files that a camera would otherwise grow for ever."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Rotation:
    """`records.jsonl` is always the newest. The earlier ones are `records.000001.jsonl` and up."""

    megabytes: float = 100.0
    keep: int = 5
    """Earlier files may take the room of this many full ones. So restarts, with their small files, erase nothing."""

    def full(self, size: int) -> bool:
        return 0 < self.megabytes * 1e6 <= size

    def set_aside(self, path: Path) -> None:
        """Make way for a new file at `path`."""
        if not self.megabytes or path.is_symlink() or not path.is_file() or not path.stat().st_size:
            return
        pattern = re.compile(re.escape(path.stem) + r"\.([0-9]{6})" + re.escape(path.suffix))
        earlier = {int(m[1]): file for file in path.parent.iterdir() if (m := pattern.fullmatch(file.name))}
        number = max(earlier, default=0) + 1
        earlier[number] = path.rename(path.with_name(f"{path.stem}.{number:06d}{path.suffix}"))
        room = self.keep * self.megabytes * 1e6
        for _, file in sorted(earlier.items(), reverse=True):
            with suppress(FileNotFoundError):
                size = file.stat().st_size
                if room <= 0:
                    file.unlink()
                room -= size
