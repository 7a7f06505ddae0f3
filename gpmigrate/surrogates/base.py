"""What every surrogate offers."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, runtime_checkable

import torch
from pydantic import BaseModel, ConfigDict
from torch import Tensor

from gpmigrate.arrays import Floats, Ints
from gpmigrate.formula import Formula
from gpmigrate.surrogates.odd import OddAnswer
from gpmigrate.tariff import Tariff

if TYPE_CHECKING:
    from optuna import Trial

State = tuple[dict[str, Any], dict[str, Tensor]]


class Settings(BaseModel):
    """A model's hyperparameters, as `--hp` sets them."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def search(cls, trial: "Trial") -> None:
        """Have the trial suggest each setting that is worth tuning, under that setting's name."""


class Estimate(NamedTuple):
    mean: Floats
    variance: Floats


class Surrogate(Protocol):
    """Maps policies, as levels, to unrounded outputs. Arrays are [policy, output], in the tariff's units."""

    settings_type: ClassVar[type[Settings]]
    tariff: Tariff
    device: torch.device
    trained: Ints  # the policies of the last fit

    def __init__(self, tariff: Tariff, settings: Any, seed: int, device: torch.device) -> None: ...

    @property
    def formula(self) -> Formula | None:
        """What `predict` evaluates, if the model can be written down. Then only this is certified and served."""

    def fit(self, levels: Ints, answers: Floats, *, final: bool = False) -> None:
        """Learn from all answers so far, starting from the last fit. No more will follow a `final` one."""

    def predict(self, levels: Ints) -> Floats: ...

    def variance(self, levels: Ints) -> Floats: ...

    def misfit(self, levels: Ints) -> Floats:
        """What an answer's variance has beyond `variance`: noise, and detail that the model cannot follow."""

    def covariances(self, levels: Ints) -> list[Tensor]:
        """For each output, the posterior covariance between the policies, on the device."""

    def leave_one_out(self) -> Estimate:
        """For each training policy, the prediction without its own answer."""

    def explain(self) -> dict[str, list[str]]:
        """For each output, statements that continue its name: "ignores …", "is 0 where …"."""

    def save(self) -> State:
        """Plain JSON data and tensors: all that `load` needs. The tensor "levels" is `trained`."""

    def load(self, data: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> None: ...


@runtime_checkable
class Inquiring(Protocol):
    """A surrogate that tells odd answers from the rest, and has questions of its own for the calculator."""

    labelled: Ints  # set before `fit` and `wanted`: the policies whose answers no calculator has confirmed
    odd_answers: list[OddAnswer]  # as of the last fit
    excepted: Ints  # the policies whose odd answers it gives as exceptions, so that they surprise no more

    def wanted(self, levels: Ints, answers: Floats, room: int, *, at_once: bool, is_stalled: bool) -> Ints:
        """The policies to ask for before these answers are fitted. Their answers may call for more.

        `room` is the calls that there are to spare. With `at_once`, every purchase takes a night. If learning
        `is_stalled`, the run ends unless the model has a use for them.
        """


def nest(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}/{name}": tensor for name, tensor in tensors.items()}


def unnest(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name.split("/", 1)[1]: tensor for name, tensor in tensors.items() if name.startswith(f"{prefix}/")}
