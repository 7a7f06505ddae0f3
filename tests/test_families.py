"""One contract for every family, and the contest between them."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from toys import ANNUITY, SAVINGS, Toy

import gpmigrate
from gpmigrate.formula import Formula
from gpmigrate.formula.inputs import Input, Level
from gpmigrate.formula.program import in_order
from gpmigrate.surrogates.base import Estimate
from gpmigrate.surrogates.families.base import Family, Fit
from gpmigrate.surrogates.families.registry import FAMILIES, family_type
from gpmigrate.surrogates.families.samples import Rows
from gpmigrate.surrogates.registry import create


def answered(toy, count, seed=0):
    levels = toy.tariff.domain.sample(count, np.random.default_rng(seed))
    return levels, toy.truth(pd.DataFrame(toy.tariff.domain.native(levels))).to_numpy()


def auto(toy, families):
    return create("auto", toy.tariff, {"families": families}, 0, "cpu")


def reloaded(model):
    data, tensors = model.save()
    loaded = create("auto", model.tariff, {"families": list(model.families)}, 0, "cpu")
    loaded.load(json.loads(json.dumps(data)), {key: tensor.detach().clone() for key, tensor in tensors.items()})
    return loaded


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    toy = Toy(tmp_path_factory.mktemp("families"), **SAVINGS)

    @cache
    def fit(name):
        model = auto(toy, name)
        with torch.device("meta"):
            model.fit(*answered(toy, 250))
        return model

    return toy, fit


@pytest.fixture(params=FAMILIES)
def fitted(request, alone):
    toy, fit = alone
    model, (levels, truth) = fit(request.param), answered(toy, 200, seed=1)
    return model, model.outputs["premium"].smooth, Rows(levels, {}), truth[:, 0]


def test_a_fit_is_the_formula_that_is_stored_and_predicts_unseen_answers(fitted):
    model, fit, rows, truth = fitted
    stored = Formula.from_bytes(model.formula.to_bytes())
    np.testing.assert_array_equal(stored.unrounded(rows.levels)[:, 0], fit.predict(rows))
    assert np.median(np.abs(fit.predict(rows) / truth - 1)) < 0.01


def test_a_fit_names_every_input_that_its_formula_reads(fitted):
    model, fit, *_ = fitted
    read = {node.column for node in in_order([fit.node]) if isinstance(node, Input | Level)}
    assert read == {column for axis in fit.sources for column in axis.columns(model.tariff)}
    assert list(fit.statements())


def test_a_fits_variance_is_its_covariances_diagonal_and_covers_its_errors(fitted):
    _, fit, rows, truth = fitted
    variance = fit.variance(rows)
    np.testing.assert_allclose(fit.covariance(rows).diagonal(), variance, rtol=1e-3, atol=1e-3 * variance.max())
    spread = np.sqrt(variance + fit.misfit(rows) + fit.sample.rounding**2 / 12)
    assert np.mean(np.abs(fit.predict(rows) - truth) <= 4 * spread) >= 0.9


def test_a_fits_left_out_errors_are_like_those_on_unseen_answers(fitted):
    _, fit, rows, truth = fitted
    left_out = np.median(np.abs(fit.leave_one_out().mean - fit.sample.y))
    assert 1 / 3 < left_out / np.median(np.abs(fit.predict(rows) - truth)) < 3


@pytest.mark.parametrize("name", FAMILIES)
def test_a_stored_family_learns_on_as_the_one_in_memory(name):
    toy = Toy(".", **SAVINGS)
    levels, truth = answered(toy, 200)
    (kept := auto(toy, name)).fit(levels[:150], truth[:150])
    loaded = reloaded(kept)
    assert loaded.formula == kept.formula
    for model in (kept, loaded):
        model.fit(levels, truth)
    assert loaded.formula == kept.formula


def test_an_unknown_family_is_a_clear_error(cli):
    outcome = cli("fit", "--hp", "families=gp,ration")
    assert (outcome.code, "no family 'ration'. Did you mean 'ratio'?" in outcome.err) == (2, True)


class Known(Fit):
    """A formula that was not fitted, so that all its errors are left-out errors."""

    def __init__(self, sample, node, settled):
        self.sample, self._node, self._settled = sample, node, settled

    node = property(lambda self: self._node)
    is_settled = property(lambda self: self._settled)
    sources = ()

    def variance(self, rows):
        return np.zeros(len(rows.levels))

    def misfit(self, rows):
        return np.full(len(rows.levels), np.mean((self.leave_one_out().mean - self.sample.y) ** 2))

    def covariance(self, rows):
        return torch.diag(torch.tensor(self.variance(rows)))

    def leave_one_out(self):
        return Estimate(self.predict(self.sample.rows), self.variance(self.sample.rows))

    def statements(self):
        return ["is known"]


@pytest.fixture
def told(monkeypatch):
    """A first family that offers what the test tells it to, and notes what every family is asked."""

    class Told(Family):
        offer, settled, log = None, False, []

        def prepare(self, round_):
            self.log.append({output: len(sample.y) for output, sample in round_.samples.items()})

        def learner(self, output):
            return Offering()

    class Offering:
        def fit(self, task):
            return Told.offer and Known(task.sample, Told.offer, Told.settled)

        def save(self):
            return {}, {}

        def load(self, sample, data, tensors):
            return Told.offer and Known(sample, Told.offer, Told.settled)

    def logged(name):
        class Logged(family_type(name)):
            def learner(self, output):
                learner = super().learner(output)
                fit = learner.fit
                learner.fit = lambda task: Told.log.append(name) or fit(task)
                return learner

        return Logged

    types = {"told": Told, "ratio": logged("ratio"), "gp": logged("gp")}
    monkeypatch.setattr("gpmigrate.surrogates.families.settings.FAMILIES", types)
    monkeypatch.setattr("gpmigrate.surrogates.auto.chain.family_type", types.get)
    return Told


def test_a_family_sees_every_outputs_sample_before_any_is_finished(told):
    body = """
        worth = TABLE[p.start] * p.years
        return pd.DataFrame({"worth": worth, "twice": 2 * worth, "late": TABLE[p.years] * (p.start > 9) * p.start})
    """
    outputs = "\n".join(f"{name} = {{ rel = 1e-6, abs = 1e-6 }}" for name in ("worth", "twice", "late"))
    toy = Toy(".", **ANNUITY | {"body": body, "outputs": outputs})
    levels, truth = answered(toy, 200)
    auto(toy, "told,ratio").fit(levels, truth)
    assert told.log == [{0: 200, 2: (levels[:, 1] > 9).sum()}, "ratio", "ratio"]


def test_without_any_offer_the_error_names_the_output(told):
    Toy(".", **ANNUITY)
    with pytest.raises(gpmigrate.InputError, match="None of the families told has a formula for worth"):
        gpmigrate.fit(hp={"families": ["told"]})


def test_later_families_rest_while_a_fit_is_settled_and_then_resume(told):
    toy = Toy(".", **ANNUITY)
    levels, truth = answered(toy, 300)
    told.offer, model = Input.of(toy.tariff.domain, 2) / 2, auto(toy, "told,ratio")
    served = []
    for count, told.settled in ((150, False), (200, True)):
        model.fit(levels[:count], truth[:count])
        served.append(model.explain()["worth"][-1] == "is known")
    assert (served, told.log) == ([False, True], [{0: 150}, "ratio", {0: 200}])
    loaded, told.settled = reloaded(model), False
    for resumed in (model, loaded):
        resumed.fit(levels, truth)
    assert loaded.formula == model.formula
    assert toy.tariff.excess(model.predict(levels), truth).max() <= 1


def wavy(told, rest):
    """A tariff of which only the first family can follow the main part."""
    inputs = ANNUITY["inputs"] + "".join(f"\n{name} = {{ min = 0.0, max = 1.0, step = 0.001 }}" for name in "uv")
    body = f'return pd.DataFrame({{"worth": 50 * (999 * p.u * p.v % 1) + {rest}}})'
    toy = Toy(".", inputs, "worth = { abs = 1e-3 }", body)
    product = 999 * Input.of(toy.tariff.domain, 3) * Input.of(toy.tariff.domain, 4)
    told.offer = 50 * (product - np.floor(product))
    return toy


@pytest.mark.parametrize(
    ("family", "rest", "statement"),
    [
        ("ratio", "9 * TABLE[3 * p.start]", "has a remainder that follows tables by start"),
        ("gp", "5 * np.sin(2 * p.u + p.v)", "has a remainder that is interpolated by a Gaussian process"),
    ],
)
def test_a_family_learns_what_the_leader_leaves_over(told, family, rest, statement):
    toy = wavy(told, rest)
    (levels, truth), (fresh, expected) = answered(toy, 260), answered(toy, 500, seed=1)
    (model := auto(toy, ["told", family])).fit(levels[:200], truth[:200], final=True)
    loaded = reloaded(model)
    for resumed in (model, loaded):
        resumed.fit(levels, truth)
    assert loaded.formula == model.formula
    assert np.quantile(toy.tariff.excess(model.predict(fresh), expected), 0.99) <= 1
    assert {"has a main part that is known", statement} <= {s[: len(statement)] for s in model.explain()["worth"]}


def test_a_challenger_is_called_only_when_due_and_rests_after_defeats(told):
    toy = wavy(told, "3 * (7777 * (p.u + p.v**2) % 1)")
    (levels, truth), model = answered(toy, 160), auto(toy, "told,gp")
    for count in (40, 50, 60, 160):
        model.fit(levels[:count], truth[:count])
    assert told.log == [{0: 40}, "gp", {0: 50}, {0: 60}, "gp", "gp", {0: 160}]
