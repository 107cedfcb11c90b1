"""Command-line flags for the fields of the tree of settings."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

from typer import Option
from typer.core import TyperCommand

from edgeunidg.config import SiteConfig
from edgeunidg.errors import UserError
from edgeunidg.options import NO_ROTATE

_ONLY_ONCE = {"--source": "cameras", "--crop": "regions"}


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


class OneSource(TyperCommand):
    """A repeated option otherwise keeps its last value, and whoever repeats these means all of them."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if any(arg.partition("=")[0] == "--rotate" for arg in args):
            raise UserError(f"--rotate {NO_ROTATE}")
        for option, things in _ONLY_ONCE.items():
            if sum(arg.partition("=")[0] == option for arg in args) > 1:
                raise UserError(
                    f"{option} is given more than once, and this command takes one. To run several {things}, list them "
                    "in a site file for `edgeunidg stream --config`: see docs/sites.md."
                )
        return super().parse_args(ctx, args)
