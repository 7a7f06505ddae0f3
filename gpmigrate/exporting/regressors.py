"""The means of the papers' models as graphs. Each takes standardised features, as [row, feature]."""

import json
import math
from functools import reduce, singledispatch
from typing import Any

import numpy as np
from onnx import TensorProto
from torch.nn import Linear

from gpmigrate.errors import InputError
from gpmigrate.exporting.kernels import array, between
from gpmigrate.formula import Program
from gpmigrate.surrogates.encoding import features_of
from gpmigrate.surrogates.models.dkl import REACH, GridKernel
from gpmigrate.surrogates.models.dnsgp import NonStationary
from gpmigrate.surrogates.models.ensemble import Members
from gpmigrate.surrogates.models.nndgp import ExtractedDeepGP
from gpmigrate.surrogates.models.rf import Forest
from gpmigrate.surrogates.models.tdgp import ThinAndDeep
from gpmigrate.surrogates.models.vdkl import DeepKernel
from gpmigrate.surrogates.networks.deep import DeepGP
from gpmigrate.surrogates.networks.sparse import VariationalGP


@singledispatch
def mean_of(regressor: Any, x: Any) -> Any:
    if hasattr(regressor, "boosters"):  # registering its class would load XGBoost for every model
        return _boosted(regressor, x)
    raise InputError("This model has no ONNX form. Use `gpmigrate predict`, or fit another model.")


def means_of(model: Any, levels: list[Any]) -> list[Any]:
    """The outputs of a model that has a regressor for each."""
    features = np.hstack([feature[:, None] for feature in Program(features_of(model.tariff.domain)).run(levels)])
    centre, spread, trend, size = map(array, model.scaling)
    x = (features - centre) / spread
    return [trend[0, i] + x @ trend[1:, i] + mean_of(own, x) * size[i] for i, own in enumerate(model.regressors)]


def _silu(x: Any) -> Any:
    return x / (1 + np.exp(-x))


def _extracted(extractor: Any, x: Any) -> Any:
    for module in (*extractor.hidden, extractor.last):
        x = x @ array(module.weight).T + array(module.bias) if isinstance(module, Linear) else _silu(x)
    return x


def _weights(layer: Any) -> Any:
    return array(layer.whitening @ layer.mean[0])


def _predicted(layer: Any, x: Any) -> Any:
    return between(layer.kernel, x, array(layer.points)) @ _weights(layer)


def _moments(layer: Any, x: Any) -> tuple[Any, Any]:
    """As [row, output]; the variance has one column where the outputs share it."""
    basis = between(layer.kernel, x, array(layer.points)) @ array(layer.whitening)
    doubts = [basis @ root for root in array(layer.root.triu())]
    missed = np.maximum(math.exp(2 * layer.log_scale.item()) - (basis * basis).sum(axis=1), 0)
    return basis @ array(layer.mean).T, np.hstack([((doubt * doubt).sum(axis=1) + missed)[:, None] for doubt in doubts])


@mean_of.register
def _sparse(regressor: VariationalGP, x: Any) -> Any:
    return _predicted(regressor.head, _extracted(regressor.extractor, x) if isinstance(regressor, DeepKernel) else x)


@mean_of.register
def _deep(regressor: DeepGP, x: Any) -> Any:
    features = _extracted(regressor.extractor, x) if isinstance(regressor, ExtractedDeepGP) else x
    layers: list[Any] = list(regressor.hidden)
    shares = array(regressor.shares(layers[0].sampler.draws))[:, 0] if layers else [1.0]
    total = 0.0
    for draw, share in enumerate(shares):
        latent = features
        for hidden in layers:
            mean, variance = _moments(hidden.layer, latent)
            latent = (
                mean + latent @ array(hidden.linear).T + np.sqrt(variance + 1e-12) * array(hidden.sampler.draws[draw])
            )
        total = total + _predicted(regressor.head, latent) * share
    return total


@mean_of.register
def _on_a_grid(regressor: GridKernel, x: Any) -> Any:
    grid: Any = regressor.head
    features, factors = REACH * np.tanh(_extracted(regressor.extractor, x) / REACH), []
    for feature, vectors in enumerate(array(grid.eigenvectors)):
        gap = np.minimum(np.abs((features[:, [feature]] - array(grid.nodes)) / grid.step), 2)
        factors.append(
            np.where(gap < 1, (1.5 * gap - 2.5) * gap * gap + 1, ((2.5 - 0.5 * gap) * gap - 4) * gap + 2) @ vectors
        )
    return reduce(np.multiply, factors) @ array(grid.mean[0] * grid.log_scale.exp())


@mean_of.register
def _thin(regressor: ThinAndDeep, x: Any) -> Any:
    extended, exponent = np.hstack([x, x[:, [0]] * 0 + 1]), 0.0
    for row, centres in zip(regressor.field, array(regressor.head.points).T, strict=True):
        mean, variance = _moments(row, x)
        gap, widening = (
            (mean * extended).sum(axis=1)[:, None] - centres,
            1 + (variance * extended * extended).sum(axis=1)[:, None],
        )
        exponent = exponent - (np.log(widening) + gap * gap / widening) / 2
    return np.exp(exponent) @ _weights(regressor.head)


@mean_of.register
def _non_stationary(regressor: NonStationary, x: Any) -> Any:
    (mean, variance), level = _moments(regressor.field, x), array(regressor.head.kernel.level)
    places, logs = np.split(array(regressor.head.points).T, 2)
    kernels = []
    for draw in array(regressor.sampler.draws):
        own, exponent = mean + np.sqrt(variance + 1e-12) * draw + level, 0.0
        for i, (place, other) in enumerate(zip(places, logs + level[:, None], strict=True)):
            squares, gap = np.exp(2 * own[:, [i]]) + np.exp(2 * other), x[:, [i]] - place
            exponent = exponent + (own[:, [i]] + other + math.log(2) - np.log(squares)) / 2 - gap * gap / squares
        kernels.append(np.exp(exponent))
    return sum(kernels) @ (_weights(regressor.head) / len(kernels))


@mean_of.register
def _ensemble(regressor: Members, x: Any) -> Any:
    total = 0.0
    for member in range(regressor.settings.members):
        layer = x
        for depth, (weight, bias) in enumerate(zip(regressor.weights, regressor.biases, strict=True)):
            layer = (_silu(layer) if depth else layer) @ array(weight[member]) + array(bias[member])
        total = total + layer[:, 0]
    return total / regressor.settings.members


def _summed_trees(x: Any, roots: Any, children: Any, feature: Any, threshold: Any, value: Any) -> Any:
    """All trees are walked at once, a level at a time, and a leaf leads to itself. Above a threshold is right."""
    is_leaf, reached = feature < 0, roots
    children = np.where(is_leaf[:, None], np.arange(len(children))[:, None], children)
    cells, nodes = x.cast(TensorProto.FLOAT).cast(TensorProto.DOUBLE), x[:, [0]] * 0 + roots
    while not is_leaf[reached].all():
        reached = np.unique(children[reached])
        asked = x.graph.node("GatherElements", cells, nodes.pick(feature.clip(min=0), np.int32), axis=1)
        nodes = (2 * nodes + (asked > nodes.pick(threshold))).pick(children.ravel())
    return nodes.pick(value).sum(axis=1)


@mean_of.register
def _forest(regressor: Forest, x: Any) -> Any:
    return _summed_trees(x, *map(array, regressor.trees)) / len(regressor.trees.roots)


def _boosted(regressor: Any, x: Any) -> Any:
    learners = [json.loads(booster.save_raw("json"))["learner"] for booster in regressor.boosters]
    trees = [tree for learner in learners for tree in learner["gradient_booster"]["model"]["trees"]]
    roots = np.cumsum([0, *(len(tree["left_children"]) for tree in trees[:-1])])
    children = np.vstack(
        [np.column_stack([t["left_children"], t["right_children"]]) + r for t, r in zip(trees, roots, strict=True)]
    )
    left, feature, split = (
        np.concatenate([t[key] for t in trees]) for key in ("left_children", "split_indices", "split_conditions")
    )
    split = split.astype(np.float32)  # a leaf's value, or else the least that goes right
    total = _summed_trees(x, roots, children, np.where(left < 0, -1, feature), np.nextafter(split, -np.inf), split)
    return (total + sum(float(own["learner_model_param"]["base_score"].strip("[]")) for own in learners)) / len(
        learners
    )
