"""The one type that holds a password, a token, or an address that may contain either."""

from pydantic import SecretStr

HIDDEN = "***"


class Secret(SecretStr):
    """It prints as `shown`. Call `get_secret_value` only to hand it to whoever must have it."""

    def __init__(self, text: str, shown: str = HIDDEN) -> None:
        super().__init__(text)
        self._shown = shown

    def __str__(self) -> str:
        return self._shown

    def __repr__(self) -> str:
        return f"Secret({self._shown!r})"


def revealed(value: object) -> str:
    """The text of a secret, or of anything else. None has none."""
    if isinstance(value, SecretStr):
        return value.get_secret_value()
    return "" if value is None else str(value)
