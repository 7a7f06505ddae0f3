"""The tariff file, its expressions, and the domain of policies that it declares."""

from gpmigrate.tariff.columns import Input, Output
from gpmigrate.tariff.domain import Domain
from gpmigrate.tariff.file import Tariff, load_tariff, parse_tariff

__all__ = ["Domain", "Input", "Output", "Tariff", "load_tariff", "parse_tariff"]
