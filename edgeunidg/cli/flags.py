"""Command-line flags for the fields of the tree of settings."""

import inspect
import re
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Annotated, Any

from typer import Option
from typer.core import TyperCommand

from edgeunidg.addresses import as_address
from edgeunidg.config import SiteConfig
from edgeunidg.errors import UserError
from edgeunidg.options import NO_ROTATE
from edgeunidg.secret import HIDDEN

_ONLY_ONCE = {"--source": "cameras", "--crop": "regions"}
_TAKE_SECRETS = ("--source", "--mqtt", "--camera-password", "--mqtt-password", "--token")


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def described(name: str, **options: Any) -> Any:
    """A typer option with that field's help."""
    field = SiteConfig.model_fields[name]
    return Option(metavar=field.title or None, help=field.description, **options)


def with_every_setting(command: Callable[..., None]) -> Callable[..., None]:
    """Give it a flag for each field in the place of its `**flags`. Those that are not typed arrive as None."""
    *own, _ = inspect.signature(command).parameters.values()
    fields = {name: field for name, field in SiteConfig.model_fields.items() if field.description}
    flags = []
    for name in sorted(fields, key=lambda name: name not in ("source", "model")):
        option, field = described(name, show_default=False), fields[name]
        if field.default not in (None, ()) and field.default is not False:
            option.help += f"  [default: {'on' if field.default is True else field.default}]"
        kind: Any = bool | None if field.annotation is bool else str | None
        flags.append(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind, option])
        )
    command.__signature__ = inspect.Signature([*own, *flags])  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *flags)}
    return command


def check_addresses(arguments: Sequence[str]) -> None:
    """Anywhere else, an address would be taken for a file or a name, and a message would repeat its password."""
    for before, argument in pairwise(["", *arguments]):
        found = re.search(r"(?is)(rtsp|http|mqtt)s?://.*", argument)
        in_place = before in _TAKE_SECRETS or argument.partition("=")[0] in _TAKE_SECRETS
        if found and not in_place and HIDDEN in (shown := str(as_address(found[0]))):
            raise UserError(f"{shown} is out of place. Only --source and --mqtt take an address.")


class OneSource(TyperCommand):
    """A repeated option otherwise keeps its last value, and whoever repeats these means all of them."""

    allow_extra_args = True  # to refuse them without showing them, as one may be the rest of a password

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if any(arg.partition("=")[0] == "--rotate" for arg in args):
            raise UserError(f"--rotate {NO_ROTATE}")
        for option, things in _ONLY_ONCE.items():
            if sum(arg.partition("=")[0] == option for arg in args) > 1:
                raise UserError(
                    f"{option} is given more than once, and this command takes one. To run several {things}, list them "
                    "in a site file for `edgeunidg stream --config`: see docs/sites.md."
                )
        if super().parse_args(ctx, args):
            raise UserError(
                "An argument belongs to no option. Put --source before a camera or a file, and 'quotes' around a value "
                "that has spaces."
            )
        return []
