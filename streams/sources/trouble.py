"""Why a camera gives no picture."""

REFUSED = "the camera refuses the user or the password"


class Trouble(Exception):
    """Its message names the cause, is safe to show, and fits after a colon."""

    def __init__(self, cause: str, *, refused: bool = False, fingerprint: str | None = None) -> None:
        """A login that was `refused` is not tried again soon. `fingerprint` is that of an untrusted certificate."""
        super().__init__(cause)
        self.refused, self.fingerprint = refused, fingerprint
