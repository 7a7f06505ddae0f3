"""`rf`: a random forest (Breiman, 2001). Its trees are kept as plain arrays, and their disagreement is its spread."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
import torch
from pydantic import Field
from sklearn.ensemble import RandomForestRegressor
from torch import Tensor

from gpmigrate.surrogates.clock import seconds_left
from gpmigrate.surrogates.per_output import Moments, PerOutput, Regressor, RegressorSettings

if TYPE_CHECKING:
    from optuna import Trial

_TREES_AT_A_TIME = 25
_MOST_ROWS_PER_TREE = 50_000  # bounds the stored size


class ForestSettings(RegressorSettings):
    mean: Literal["constant", "linear"] = "linear"
    trees: int = Field(default=150, ge=2, le=5_000)
    max_depth: int = Field(default=100, ge=1)
    min_samples_split: int = Field(default=2, ge=2)
    min_samples_leaf: int = Field(default=1, ge=1)
    max_features: Literal["sqrt", "all"] = "all"

    @classmethod
    def search(cls, trial: "Trial") -> None:
        trial.suggest_int("trees", 5, 500, log=True)
        trial.suggest_int("max_depth", 5, 100, log=True)
        trial.suggest_int("min_samples_split", 2, 25, log=True)
        trial.suggest_int("min_samples_leaf", 1, 25)
        trial.suggest_categorical("max_features", ["sqrt", "all"])


class Trees(NamedTuple):
    """The nodes of all trees in one row. A leaf has feature −1."""

    roots: Tensor
    children: Tensor  # [node, at most the threshold or above it]
    feature: Tensor
    threshold: Tensor
    value: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        """Each tree's prediction, as [tree, row]."""
        cells = x.float().flatten()  # scikit-learn splits in float32
        nodes = self.roots.repeat_interleave(len(x))
        walking = torch.arange(len(nodes), device=x.device)
        while len(walking := walking[self.feature[nodes[walking]] >= 0]):
            at = nodes[walking]
            is_above = cells[walking % len(x) * x.shape[1] + self.feature[at]] > self.threshold[at]
            nodes[walking] = self.children[at, is_above.int()]
        return self.value[nodes].view(len(self.roots), len(x))


class Forest(Regressor):
    trees: Trees
    misfit: Tensor

    def fit(self, x: Tensor, y: Tensor, seed: int, *, resume: bool) -> tuple[Tensor, Moments]:
        settings = self.settings
        forest = RandomForestRegressor(
            **settings.model_dump(include={"max_depth", "min_samples_split", "min_samples_leaf"}),
            max_features="sqrt" if settings.max_features == "sqrt" else None,
            max_samples=min(len(x), _MOST_ROWS_PER_TREE),
            random_state=seed,
            warm_start=True,
            n_jobs=torch.get_num_threads(),
        )
        rows = x.cpu().numpy()
        for grown in range(0, settings.trees, _TREES_AT_A_TIME):
            if not grown or seconds_left() > 0:
                forest.set_params(n_estimators=min(grown + _TREES_AT_A_TIME, settings.trees)).fit(rows, y.cpu().numpy())
        self._keep(forest, x.device)

        sums = np.zeros((3, len(x)))
        for tree, bag in zip(forest.estimators_, forest.estimators_samples_, strict=True):
            sums += (np.bincount(bag, minlength=len(x)) == 0) * tree.predict(rows) ** np.arange(3)[:, None]
        held = torch.as_tensor(sums[0] > 0, device=x.device)
        count, total, squares = torch.as_tensor(sums, device=x.device)[:, held]
        mean = total / count
        self.misfit = (mean - y[held]).square().mean().nan_to_num() + 1e-12
        return held, Moments(mean, (squares / count - mean**2).clamp(min=0) + self.misfit)

    def _keep(self, forest: RandomForestRegressor, device: torch.device) -> None:
        trees = [estimator.tree_ for estimator in forest.estimators_]
        roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
        children = [np.column_stack([t.children_left, t.children_right]) + r for t, r in zip(trees, roots, strict=True)]
        arrays = (
            roots.astype(np.int32),
            np.vstack(children).astype(np.int32),
            np.concatenate([tree.feature for tree in trees]).clip(min=-1).astype(np.int32),
            np.concatenate([tree.threshold for tree in trees]),
            np.concatenate([tree.value.ravel() for tree in trees]),
        )
        self.trees = Trees(*(torch.as_tensor(array, device=device) for array in arrays))

    def moments(self, x: Tensor) -> Moments:
        each = self.trees(x)
        return Moments(each.mean(dim=0), (each - each.mean(dim=0)).square().mean(dim=0) + self.misfit)

    def save(self) -> dict[str, Tensor]:
        return {"misfit": self.misfit, **self.trees._asdict()}

    def load(self, tensors: Mapping[str, Tensor], device: torch.device) -> None:
        self.misfit, self.trees = tensors["misfit"].to(device), Trees(*(tensors[n].to(device) for n in Trees._fields))


class RandomForest(PerOutput):
    settings_type = ForestSettings
    regressor_type = Forest
