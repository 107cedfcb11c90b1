"""DomainBed's five datasets."""

from collections.abc import Iterable
from dataclasses import dataclass

from edgeunidg.errors import UserError, suggest


@dataclass(frozen=True)
class Known:
    name: str
    folder: str
    classes: int
    images: dict[str, int]
    """By domain, in DomainBed's order."""
    credit: str
    hub: str | None = None


CATALOGUE = (
    Known(
        "PACS",
        "PACS",
        7,
        {"art_painting": 2048, "cartoon": 2344, "photo": 1670, "sketch": 3929},
        "Li et al., 2017",
        "flwrlabs/pacs",
    ),
    Known(
        "VLCS", "VLCS", 5, {"Caltech101": 1415, "LabelMe": 2656, "SUN09": 3282, "VOC2007": 3376}, "Fang et al., 2013"
    ),
    Known(
        "OfficeHome",
        "office_home",
        65,
        {"Art": 2427, "Clipart": 4365, "Product": 4439, "Real World": 4357},
        "Venkateswara et al., 2017",
        "flwrlabs/office-home",
    ),
    Known(
        "TerraIncognita",
        "terra_incognita",
        10,
        {"location_100": 4741, "location_38": 9736, "location_43": 3970, "location_46": 5883},
        "Beery et al., 2018",
    ),
    Known(
        "DomainNet",
        "domain_net",
        345,
        {
            "clipart": 48129,
            "infograph": 51605,
            "painting": 72266,
            "quickdraw": 172500,
            "real": 172947,
            "sketch": 69128,
        },
        "Peng et al., 2019",
        "wltjr1007/DomainNet",
    ),
)


def loosely(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def find_known(name: str) -> Known:
    for known in CATALOGUE:
        if loosely(name) == loosely(known.name):
            return known
    names = [known.name for known in CATALOGUE]
    raise UserError(f"Unknown dataset {name!r}. Choose from {', '.join(names)}.{suggest(name, names)}")


def recognise(domains: Iterable[str]) -> Known | None:
    """By its domains, so that the folder may have any name."""
    found = set(map(loosely, domains))
    return next((known for known in CATALOGUE if found == set(map(loosely, known.images))), None)
