"""The hyperparameters of `auto`, which every family sees."""

from typing import TYPE_CHECKING, Any

from pydantic import Field, field_serializer, field_validator
from pydantic_core import PydanticCustomError

from gpmigrate.errors import suggest
from gpmigrate.surrogates.base import Settings
from gpmigrate.surrogates.families.registry import FAMILIES

if TYPE_CHECKING:
    from optuna import Trial


class AutoSettings(Settings):
    passes: int = Field(default=8, ge=1)
    max_rows: int = Field(default=16_000, ge=100)
    families: list[str] = Field(default_factory=lambda: list(FAMILIES), min_length=1)

    @field_validator("families", mode="before")
    @classmethod
    def _split(cls, names: Any) -> Any:
        return [name.strip() for name in names.split(",")] if isinstance(names, str) else names

    @field_validator("families")
    @classmethod
    def _in_order(cls, names: list[str]) -> list[str]:
        for name in names:
            if name not in FAMILIES:
                problem = f"there is no family '{name}'. {suggest(name, FAMILIES)}"
                raise PydanticCustomError("family", "{problem}", {"problem": problem})
        return [name for name in FAMILIES if name in names]

    @field_serializer("families")
    def _as_typed(self, names: list[str]) -> str:
        return ",".join(names)

    @classmethod
    def search(cls, trial: "Trial") -> None:
        trial.suggest_int("passes", 3, 24, log=True)
