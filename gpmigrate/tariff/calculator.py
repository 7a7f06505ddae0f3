"""The `[calculator]` section of a tariff file."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from gpmigrate.tariff.columns import Section


class CalculatorSection(Section):
    python: str | None = Field(default=None, pattern=r"^.+:[^:/\\]+$")
    command: list[str] | None = Field(default=None, min_length=1)
    workbook: str | None = Field(default=None, min_length=1)
    cells: dict[str, str] = Field(default_factory=dict)  # of the workbook, for inputs, outputs and parameters
    batch: bool = False
    files: list[str] = Field(default_factory=list, max_length=1_000)  # further files that belong to the calculator
    decimal: Literal[".", ","] | None = None  # the decimal mark of its answers, where they do not show it
    timeout: float = Field(default=600.0, gt=0, le=1e6)  # seconds for one chunk
    retries: int = Field(default=2, ge=0, le=20)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.python) + bool(self.command) + bool(self.workbook) + self.batch != 1:
            raise ValueError("give exactly one of python, command, workbook and batch = true")
        if self.cells and not self.workbook:
            raise ValueError("cells applies only to a workbook; remove it")
        if self.batch and self.model_fields_set & {"timeout", "retries"}:
            raise ValueError("timeout and retries do not apply to batches; remove them")
        if self.is_hosted and self.decimal:
            raise ValueError("decimal does not apply to a Python function or a workbook, which give numbers; remove it")
        return self

    @property
    def is_hosted(self) -> bool:
        """Whether it runs in a Python process that gpmigrate starts."""
        return bool(self.python or self.workbook)

    def takes(self, parameter: str) -> bool:
        return self.is_hosted or any(f"{{{parameter}}}" in argument for argument in self.command or ())

    def arguments(self, parameters: dict[str, Any]) -> list[str]:
        """The command, with each {parameter} replaced by its value."""
        arguments = list(self.command or ())
        for key, value in parameters.items():
            arguments = [argument.replace(f"{{{key}}}", str(value)) for argument in arguments]
        return arguments
