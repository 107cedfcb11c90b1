"""The changes that an edit of the site is made of. docs/api.md describes them."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from edgeunidg.addresses import SecretAddress
from edgeunidg.config import CertificateFingerprint, Config, CropBox, Name, Turn, ValueSettings
from edgeunidg.fields import as_classes, check_name
from edgeunidg.secret import Secret

NEW_MODEL = "new:"
Id = Annotated[str, AfterValidator(check_name)]
Classes = Annotated[tuple[str, ...], BeforeValidator(as_classes)]


class _Adding(Config):
    name: Name
    id: Id | None = None
    """Without one, it gets an id that the site has never had."""


class _Changing(Config):
    revision: str | None = None
    """With one, the change is refused if someone else has made another since."""


class _OfCamera(Config):
    camera: str | None = None


class AddCamera(_Adding):
    do: Literal["add-camera"] = "add-camera"
    turn: Turn | None = None
    source: SecretAddress
    password: Secret | None = None


class ChangeCamera(_OfCamera, _Changing):
    do: Literal["change-camera"] = "change-camera"
    name: Name | None = None
    source: SecretAddress | None = None
    password: Secret | None = None
    fingerprint: CertificateFingerprint = None
    """Of the one certificate to trust. An address on another host forgets it."""
    turn: Turn | None = None
    remounted: bool = False
    """The camera itself has been turned, and the new `turn` makes up for that. So regions and examples stay put."""


class DeleteCamera(_OfCamera, _Changing):
    do: Literal["delete-camera"] = "delete-camera"


class _Drawn(_OfCamera):
    crop: CropBox = None
    model: str | None = None
    """The id or the path of one of the camera's models, a file in the folder, or `new:` and any text."""
    classes: Classes | None = None
    descriptions: dict[str, str] | None = None
    """The words for each of its classes. An empty text takes a description away."""


class AddRegion(_Adding, _Drawn):
    do: Literal["add-region"] = "add-region"
    like: str | None = None
    """A region whose settings it starts with."""


class ChangeRegion(_Drawn, _Changing):
    do: Literal["change-region"] = "change-region"
    region: str
    name: Name | None = None


class DeleteRegion(_OfCamera, _Changing):
    do: Literal["delete-region"] = "delete-region"
    region: str


class AddValue(_Adding, _OfCamera, ValueSettings):
    do: Literal["add-value"] = "add-value"


class ChangeValue(_OfCamera, _Changing, ValueSettings):
    do: Literal["change-value"] = "change-value"
    value: str
    name: Name | None = None


class DeleteValue(_OfCamera, _Changing):
    do: Literal["delete-value"] = "delete-value"
    value: str


class SetBroker(_Changing):
    do: Literal["set-broker"] = "set-broker"
    address: SecretAddress
    """An empty one turns it off. One with its password hidden keeps that."""
    password: Secret | None = None
    teaching: bool = False


Change = Annotated[
    AddCamera
    | ChangeCamera
    | DeleteCamera
    | AddRegion
    | ChangeRegion
    | DeleteRegion
    | AddValue
    | ChangeValue
    | DeleteValue
    | SetBroker,
    Field(discriminator="do"),
]
