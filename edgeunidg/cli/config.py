"""A command's options from a TOML file, or from the environment. The command line comes first, and the file last."""

import os
import sys
from pathlib import Path
from typing import Any

import typer

from edgeunidg.cli import console
from edgeunidg.errors import UserError, suggest

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

PREFIX = "EDGEUNIDG"
_PATHS = ("model", "labels", "out", "video", "state")  # a shell would expand their ~
_OTHER_VARIABLES = ("EDGEUNIDG_CACHE",)


def load(context: typer.Context, path: Path | None) -> Path | None:
    """The callback of an eager option: it runs before the others get their values."""
    options = {str(option.name): option for option in context.command.params}
    variables = {f"{PREFIX}_{name.upper()}": option for name, option in options.items()}
    for name, text in os.environ.items():
        if name in variables and text and variables[name].name != "config":
            _check(context, variables[name], text, name)
        elif name.startswith(f"{PREFIX}_") and name not in (*variables, *_OTHER_VARIABLES):
            console.say(f"Warning: {name} sets no option, and is ignored.{suggest(name, variables)}", "yellow")
    if path is not None:
        del options["config"]
        context.default_map = _read(context, path, options)
    return path


def _read(context: typer.Context, path: Path, options: dict[str, Any]) -> dict[str, str]:
    from edgeunidg.streams.text import read_text

    try:
        table = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise UserError(
            f"{path} is not TOML: {error}. Put text in 'single quotes', and write true or false."
        ) from error
    if list(table) == ["stream"] and isinstance(table["stream"], dict):
        table = table["stream"]
    values: dict[str, str] = {}
    for key, value in table.items():
        name = key.lower().replace("-", "_")
        if name not in options:
            keys = [known.replace("_", "-") for known in options]
            raise UserError(f"{path}: {key!r} is no option.{suggest(key, keys) or ' `--help` lists them.'}")
        if name in values:
            raise UserError(f"{path}: {key!r} is set twice. Keep one.")
        is_flag = getattr(options[name], "is_flag", False)
        if (
            isinstance(value, dict)
            or (isinstance(value, list) and name != "crop")
            or (isinstance(value, bool) and not is_flag)
        ):
            raise UserError(f"{path}: {key!r} takes one value, as on the command line. See `--help`.")
        # As text, so that it is judged as the command line's would be.
        text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
        if text:
            values[name] = str(Path(text).expanduser()) if name in _PATHS and text.startswith("~/") else text
            _check(context, options[name], values[name], f"{path}: {key!r}")
    return values


def _check(context: typer.Context, option: Any, text: str, place: str) -> None:
    try:
        option.process_value(context, text)
    except typer.BadParameter as error:
        raise UserError(f"{place}: {error.message}") from error
