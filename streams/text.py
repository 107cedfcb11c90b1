"""Reading text files as editors and spreadsheets save them."""

import os
from pathlib import Path

from edgeunidg.errors import UserError, first_line


def read_text(path: Path) -> str:
    """UTF-8, UTF-16 or Windows-1252, with any line ends."""
    # It goes by rule. A detector that goes by likelihood takes some passwords in UTF-8 for Windows-1252.
    from ftfy import guess_bytes

    try:
        text, _ = guess_bytes(path.read_bytes())
    except (OSError, UnicodeDecodeError) as error:
        raise UserError(f"Cannot read {path}: {first_line(error)}. Check the path, and that it is text.") from error
    if "\0" in text:
        raise UserError(f"{path} is not a text file. Save it as UTF-8 text or CSV.")
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def listed_path(text: str, listing: Path) -> Path:
    """A path named in a file: relative to that file or, if it is not there, to the working folder."""
    spellings = [Path(text), Path(text.replace("\\", "/"))]
    candidates = [*(listing.parent / path for path in spellings), *spellings]
    return next(filter(os.path.isfile, candidates), candidates[0])


def read_lines(path: Path) -> list[str]:
    """The lines that are not blank, without the spaces or quotes around them."""
    return list(filter(None, (line.strip().strip('"') for line in read_text(path).split("\n"))))
