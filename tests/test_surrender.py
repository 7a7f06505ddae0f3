"""Values that are not smooth, on a mortality basis: surrender rules, bonuses, bought sums and generations."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from rough import rough
from toys import Toy, fresh_policies, worst_excess

import gpmigrate
from gpmigrate.formula import Program
from gpmigrate.formula.survival import Kind
from gpmigrate.run import Run
from gpmigrate.surrogates.families.basis import structure as s
from gpmigrate.surrogates.families.basis.circuit import Circuit
from gpmigrate.surrogates.families.basis.hypothesis import Hypothesis
from gpmigrate.surrogates.families.basis.lowering import Lowering
from gpmigrate.surrogates.families.basis.storage import decoded, encoded
from gpmigrate.surrogates.families.basis.survival import Policies
from gpmigrate.survey.findings import findings_of
from gpmigrate.tariff import load_tariff, parse_tariff
from gpmigrate.tariff.axes import Axes, Axis

TARIFF = parse_tariff("""
    constraints = ["months < 12 * term"]
    [inputs]
    age = { min = 20, max = 60 }
    term = { min = 5, max = 30 }
    months = { min = 0, max = 359 }
    amount = { min = 1000, max = 90000 }
    [outputs]
    worth = { rel = 1e-6 }
    paid_up = { rel = 1e-6 }
""")


def every_kind_of_factor():
    age, term, months, amount = (((column, 1),) for column in range(4))
    life, end, money = s.Status((s.Years(age),)), (s.Years(term),), s.Context(Axis(amount))
    now = (s.Years(months, per_year=12, is_blended=True),)
    benefit, annuity = (s.PresentValue(kind, life, s.NOW, end) for kind in (Kind.INSURANCE, Kind.ANNUITY))
    value, adjustment, waiver, loading = s.sides(0)
    premium, growth = (benefit, per_year := s.Inverse(annuity, 0)), s.Place(0, s.Side.GROWTH)
    floor, cap = s.Excess(value, -1, 0, 1, is_blended=True), s.Excess(value, -1, 0, 2)
    hidden = s.Excess(benefit._replace(start=s.EACH_YEAR), 1, 0, 3)
    is_late = s.Context(Axis(((1, -12), (2, 1)), threshold=-60), s.Form.EQUALS, 1.0)
    terms = {
        s.Term.of(value, money, benefit._replace(start=now)): 1.0,
        s.Term.of(value, money, *premium, annuity._replace(start=now)): -1.05,
        s.Term.of(per_year, s.Reached(20_000.0, 0)): -0.01,
        s.Term.of(adjustment, floor): 1.0,
        s.Term.of(adjustment, cap): -0.02,
        s.Term.of(cap, money): -1.0,
        s.Term.of(cap): 9_000.0,
        s.Term.of(adjustment, money, s.Accrued(hidden, now, is_spent=True)): 0.01,
        s.Term.of(adjustment, money, s.Accrued(hidden, end, is_spent=False, growth=growth)): 0.002,
        s.Term.of(hidden, *premium, annuity._replace(start=s.EACH_YEAR)): -1.03,
        s.Term.of(growth): 0.03,
        s.Term.of(waiver, is_late): -0.5,
        s.Term.of(loading, is_late): 0.1,
        s.Term.of(s.Place(1), s.Result(0), s.Inverse(benefit._replace(start=now), 1)): 1.0,
    }
    return Hypothesis(terms, noise={0: 0.1, 1: 0.1}).tidied()


@pytest.fixture
def circuit():
    hypothesis, levels = every_kind_of_factor(), TARIFF.domain.sample(200, np.random.default_rng(0))
    plain = replace(hypothesis, terms={t: n for t, n in hypothesis.terms.items() if s.Reached(20_000.0, 0) not in t[1]})
    before = torch.tensor(Program([Lowering(TARIFF, plain).output(0)])(levels))
    return Circuit(hypothesis, Policies(TARIFF, levels, torch.device("cpu"), before))


def test_the_formula_gives_what_the_solver_fitted(circuit):
    lowering = Lowering(TARIFF, decoded(encoded(circuit.hypothesis, arrays := {}), arrays))
    formula = Program([lowering.output(0), lowering.output(1)])
    fitted = circuit.evaluate(circuit.parameters(circuit.hypothesis)).outputs
    np.testing.assert_allclose(formula(circuit.policies.levels), fitted, rtol=1e-10, atol=1e-7)


def test_the_jacobian_is_the_slope_of_the_outputs(circuit):
    parameters = circuit.parameters(circuit.hypothesis)
    step = 1e-7 * (parameters + 0.01) * torch.tensor(np.random.default_rng(0).normal(size=len(parameters)))
    slow = (circuit.evaluate(parameters + step).outputs - circuit.evaluate(parameters - step).outputs) / 2
    fast = circuit.jacobian(circuit.slopes(circuit.evaluate(parameters, with_slopes=True))) @ step
    np.testing.assert_allclose(fast, slow, rtol=1e-4, atol=1e-9)


@pytest.mark.parametrize(
    ("seed", "features"),
    [
        (3, ["a charge"]),
        (5, ["between anniversaries", "two reserves"]),
        (7, ["bonus sums"]),
        (8, ["generations"]),
        (19, ["a bought sum"]),
    ],
)
def test_a_tariff_that_is_not_smooth_certifies_and_prices_fresh_policies(seed, features):
    tariff = rough(seed)
    assert tariff.rough == features
    path = tariff.write(Path.cwd())
    assert gpmigrate.migrate(path, budget=10_000).certified
    assert gpmigrate.status().calls["learning"] <= 1_500
    policies = fresh_policies(load_tariff(path), 2_000)
    assert worst_excess(pd.concat([policies, tariff.price(policies)], axis=1)) <= 1


GENERATIONS = {
    "inputs": "issued = { min = 1990, max = 2020 }\nage = { min = 20, max = 60 }\nkind = { values = [1, 2, 3] }",
    "outputs": "worth = { abs = 1e-6 }",
    "body": 'return pd.DataFrame({"worth": TABLE[p.age] * p.kind * (1 + (p.issued >= 1994) + (p.issued >= 2011) / 7)})',
}


def test_the_survey_finds_where_generations_begin_and_one_pair_of_answers_refutes_them():
    toy = Toy(".", **GENERATIONS)
    gpmigrate.fit()
    axes, (levels, answers) = Axes(toy.tariff), Run(Path("gpmigrate-run")).ledger.answers()
    assert findings_of(axes, levels, answers)[0].switches == [Axis(((0, 1),), threshold=year) for year in (1994, 2011)]
    pair = np.array([[10, 40, 2], [11, 40, 2]])
    assert not findings_of(axes, np.vstack([levels, pair]), np.vstack([answers, [[1.0], [2.0]]]))[0].switches
