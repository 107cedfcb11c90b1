"""Reading text files as editors and spreadsheets save them."""

import codecs
import os
from pathlib import Path

from edgeunidg.errors import UserError, first_line


def read_text(path: Path) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {first_line(error)}. Check the path.") from error
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for encoding in ("utf-16",) if utf16 else ("utf-8-sig", "cp1252"):
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
    raise UserError(f"{path} is not a text file. Save it as UTF-8 text or CSV.")


def listed_path(text: str, listing: Path) -> Path:
    """A path named in a file: relative to that file or, if it is not there, to the working folder."""
    spellings = [Path(text), Path(text.replace("\\", "/"))]
    candidates = [*(listing.parent / path for path in spellings), *spellings]
    return next(filter(os.path.isfile, candidates), candidates[0])


def read_lines(path: Path) -> list[str]:
    """The lines that are not blank, without the spaces or quotes around them."""
    return list(filter(None, (line.strip().strip('"') for line in read_text(path).split("\n"))))
