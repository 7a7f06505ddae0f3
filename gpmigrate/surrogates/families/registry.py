"""The families by name, in the order in which they are tried: the cheapest first."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpmigrate.surrogates.families.base import Family

FAMILIES = {
    "basis": "basis.family:BasisFamily",
    "ratio": "ratio.family:RatioFamily",
    "gp": "gp:GPFamily",
}


def family_type(name: str) -> "type[Family]":
    return resolve_name(f"{__package__}.{FAMILIES[name]}")  # type: ignore[no-any-return]
