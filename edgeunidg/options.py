"""How a setting is declared, checked and inherited. `config.py` has the settings themselves."""

import inspect
import math
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from edgeunidg.errors import UserError, suggest

NO_ROTATE = (
    "does not turn the picture: `turn` does, by 90, 180 or 270 degrees. The size at which a camera's files start anew "
    "is now `max-file-size`. Use one of those."
)
"""Follows the earlier name of that size, `rotate`."""
Self = TypeVar("Self", bound="Config")


def option(default: Any, about: str, metavar: str = "") -> Any:
    return Field(default, description=about, title=metavar)


def needs(holds: Callable[[Any], bool], message: str) -> AfterValidator:
    def check(value: Any) -> Any:
        if value is not None and not holds(value):
            raise ValueError(message.format(value))
        return value

    return AfterValidator(check)


def above_zero(what: str, example: str) -> AfterValidator:
    return needs(lambda x: 0 < x < math.inf, f"{what} is {{}}. Give a number above 0, such as {example}.")


def one_of(what: str, *choices: str) -> AfterValidator:
    return needs(choices.__contains__, f"Unknown {what} {{!r}}. Choose from {', '.join(choices)}.")


def takes_a_number(annotation: Any) -> bool:
    return any(kind in (int, float) for kind in (annotation, *get_args(annotation)))


class Config(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, protected_namespaces=(), hide_input_in_errors=True)

    @classmethod
    def of(cls: type[Self], values: Mapping[str, Any], origin: Callable[[str], str] = "{!r}".format) -> Self:
        """`origin` says where a key came from, for the `UserError` that a bad value raises."""
        for key, field in cls.model_fields.items():
            if values.get(key) is True and takes_a_number(field.annotation):  # Python would take it for 1
                raise UserError(f"{origin(key)} is True. Give a number.")
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            key = ".".join(map(str, problem["loc"]))
            key = re.sub(r"(^|\.)descriptions$", r"\1classes", key)  # which is where they are given
            if key == "rotate":
                raise UserError(f"{origin(key)} {NO_ROTATE}") from None
            if problem["type"] == "extra_forbidden":
                raise UserError(f"{origin(key)} is no option.{suggest(key, cls.model_fields)}") from None
            text = problem["msg"].removeprefix("Value error, ").removesuffix(".")
            raise UserError(f"{origin(key)}: {text}.") from None

    def given(self) -> dict[str, Any]:
        """The fields that were set, and not left to their defaults."""
        return {name: getattr(self, name) for name in self.model_fields_set}

    def under(self: Self, parent: "Config") -> Self:
        """With the parent's values for the fields that are not set here."""
        inherited = {name: value for name, value in parent.given().items() if name in type(self).model_fields}
        return self.model_copy(update=inherited | self.given())

    @classmethod
    def as_keywords(cls, function: Callable[..., Any], **defaults: Any) -> inspect.Signature:
        """The function's signature, with these fields in the place of its `**options`."""
        *own, _ = inspect.signature(function).parameters.values()
        defaults = {name: field.default for name, field in cls.model_fields.items()} | defaults
        fields = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=x) for name, x in defaults.items()]
        return inspect.Signature([*own, *fields])
