"""A few odd answers never bend the rest, and a table comes back as it was given."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from toys import ANNUITY, SAVINGS, Toy, worst_excess

import gpmigrate
from gpmigrate.formula import Program
from gpmigrate.formula.listing import place_among
from gpmigrate.run import Run
from gpmigrate.surrogates.auto.exceptions import is_table
from gpmigrate.surrogates.predictor import Predictor
from gpmigrate.tariff import Domain, Input

CREDIT = {
    "inputs": "age = { min = 25, max = 46 }\nmonths = { min = 1, max = 54 }",
    "outputs": "premium = { abs = 0.02, rel = 1e-6, round = 0.01 }",
    "body": 'return pd.DataFrame({"premium": (0.02 * p.months**1.05 * 1.07**p.age).round(2)})',
}


def everything(toy):
    policies = pd.DataFrame(toy.tariff.domain.native(toy.tariff.domain.enumerate()))
    return policies.join(toy.truth(policies))


def without_calculator(toy):
    toy.path.write_text(toy.path.read_text().replace('[calculator]\npython = "legacy.py:price"\n', ""))


def halves(toy, factors):
    """Labelled rows of which the first few have slips, and the other policies."""
    rows = everything(toy).sample(frac=1, random_state=0).reset_index(drop=True)
    given, others = rows[:500].copy(), rows[500:]
    slips = given.index[given.premium > 5][: len(factors)]
    given.loc[slips, "premium"] = (given.premium[slips] * factors).round(2)
    return given, others, given.loc[slips]


def mistyped(factor):
    """SAVINGS with another rate in one cell."""
    where = f"(p.sex == 'male') & (p.age == 31) & (p.term == 12) & ({factor[1]})"
    return SAVINGS | {"body": SAVINGS["body"].replace("* rate", f"* rate * np.where({where}, {factor[0]}, 1)")}


def in_cell(toy, **changes):
    cell = {"sex": "male", "age": 31, "term": 12, "amount": np.linspace(5_000, 200_000, 301).round(2)}
    policies = pd.DataFrame(cell | changes)
    return policies.join(toy.truth(policies))


@pytest.mark.parametrize(
    ("families", "factors"),
    [("basis,ratio,gp", [21]), ("ratio", [0.1, 1.04, 0]), ("gp", [10, 0.9])],
)
def test_slips_in_labelled_rows_are_set_aside_and_named(families, factors):
    toy = Toy(".", **CREDIT)
    given, others, slips = halves(toy, factors)
    without_calculator(toy)
    status = gpmigrate.fit(data=given, hp={"families": families})
    assert gpmigrate.certify(others).failed <= 3
    named = {(odd.policy["age"], odd.policy["months"], odd.answer) for odd in status.odd_answers}
    assert named == set(slips.itertuples(index=False, name=None))
    assert not any(odd.is_confirmed or odd.is_listed for odd in status.odd_answers)
    assert sum("may be a slip" in statement for statement in gpmigrate.explain()["premium"]) == len(factors)
    assert gpmigrate.certify(given).failed == len(factors), "a row that is set aside still counts as a miss"


def test_a_slip_does_not_hide_a_basis():
    toy = Toy(".", **SAVINGS)
    given = toy.labelled(400)
    given.loc[7, "premium"] += 25
    status = gpmigrate.fit(data=given, hp={"families": "basis"})
    assert [odd.answer for odd in status.odd_answers] == [given.premium[7]]
    assert worst_excess(toy.labelled(2_000, seed=2)) <= 1


def test_the_calculator_corrects_a_slip_and_is_not_blamed_for_it():
    toy = Toy(".", **CREDIT)
    given, _, _ = halves(toy, [21])
    status = gpmigrate.migrate(data=given, budget=3_000)
    assert status.certified
    assert not status.odd_answers
    assert worst_excess(everything(toy)) <= 1


def test_a_table_comes_back_exactly_and_its_certificate_says_that_it_was_learned():
    toy = Toy(".", **CREDIT)
    rows = everything(toy).query("months % 6 == 0 and age + months / 6 <= 50").reset_index(drop=True)
    rows["premium"] = (rows.premium * np.random.default_rng(0).uniform(0.97, 1.03, len(rows))).round(2)
    rows.loc[100, "premium"] += 200
    without_calculator(toy)
    status = gpmigrate.fit(data=rows)
    assert gpmigrate.predict(rows).premium_predicted.tolist() == rows.premium.tolist()
    certificate = gpmigrate.certify(rows)
    assert (certificate.certified, certificate.outputs["premium"].unseen.checked) == (True, 0)
    assert [(odd.answer, odd.is_listed) for odd in status.odd_answers] == [(rows.premium[100], True)]
    assert any("from a list" in statement for statement in gpmigrate.explain()["premium"])
    between = everything(toy).query("months % 6 == 3 and 6 < months < 24")
    assert (gpmigrate.predict(between).premium_predicted / between.premium - 1).abs().max() < 0.1


def test_a_sample_of_policies_is_no_table():
    grid = np.argwhere(np.ones((3, 20, 30)))
    assert is_table(grid[grid.sum(axis=1) < 25] * 5)
    assert not is_table(np.random.default_rng(0).permutation(grid)[:900])
    assert not is_table(grid[:0])


def test_a_lone_odd_answer_of_the_calculator_becomes_a_listed_exception():
    odd = "+ 1e-3 * ((p.kind == 'a') & (p.start == 11) & (p.years == 13)) + 0.1"
    toy = Toy(".", **ANNUITY | {"body": ANNUITY["body"].replace("+ 0.1", odd)})
    given = pd.concat([toy.labelled(300), everything(toy).query("kind == 'a' and start == 11 and years == 13")])
    gpmigrate.fit(data=given)
    status = gpmigrate.refine(600)
    (found,) = status.odd_answers
    assert (found.policy, found.is_confirmed, found.is_listed) == ({"kind": "a", "start": 11, "years": 13}, True, True)
    assert found.answer - found.expected == pytest.approx(1e-3, rel=0.01)
    assert worst_excess(everything(toy)) <= 1


@pytest.mark.parametrize(
    ("typo", "reach"),
    [((9.4, "p.amount > 0"), [5_000, 200_000]), ((1.01, "p.amount.between(5e4, 99_999.99)"), [50_000, 99_999.99])],
)
def test_a_mistyped_rate_is_an_exception_for_its_amounts_and_is_exported_and_reported(typo, reach, tmp_path):
    toy = Toy(".", **mistyped(typo))
    gpmigrate.fit(data=pd.concat([toy.labelled(400), in_cell(toy)[100:101]]))
    status = gpmigrate.refine(8_000)
    assert status.certified
    assert [(odd.reach, odd.is_listed) for odd in status.odd_answers] == [({"amount": reach}, True)]
    cell = in_cell(toy)
    assert worst_excess(pd.concat([cell, in_cell(toy, age=32), in_cell(toy, sex="female")], ignore_index=True)) <= 1
    assert "likely a fault of the old system" in gpmigrate.explain()["premium"][-1]
    assert "likely a fault of the old system" in gpmigrate.report(tmp_path / "report.html").read_text("utf-8")
    gpmigrate.export("model.onnx")
    feed = {name: cell[name].to_numpy(object if name == "sex" else float) for name in toy.tariff.domain.names}
    (exported,) = onnxruntime.InferenceSession("model.onnx").run(["premium"], feed)
    assert exported.tolist() == gpmigrate.predict(cell).premium_predicted.tolist()


def test_an_odd_cell_that_no_line_gives_stays_a_miss():
    toy = Toy(".", **mistyped(("2 + np.sin(p.amount / 9e3)", "p.amount > 0")))
    gpmigrate.fit(data=pd.concat([toy.labelled(400), in_cell(toy)[100:101]]))
    status = gpmigrate.refine(200)
    assert [(odd.is_confirmed, odd.is_listed) for odd in status.odd_answers] == [(True, False)]
    assert worst_excess(in_cell(toy, age=32)) <= 1
    assert not gpmigrate.certify().certified


def test_the_first_sight_of_a_regime_is_no_exception():
    body = SAVINGS["body"].replace("* rate", "* rate * (1 + 0.01 * (p.age == 33))")
    toy = Toy(".", **SAVINGS | {"body": body})
    given = toy.labelled(400)
    gpmigrate.fit(data=pd.concat([given[given.age != 33], given[given.age == 33][:1]]), hp={"families": "ratio"})
    assert not gpmigrate.refine(700).odd_answers
    assert worst_excess(toy.labelled(2_000, seed=2)) <= 1


def test_the_learner_comes_back_with_its_exceptions():
    toy = Toy(".", **mistyped((9.4, "p.amount > 0")))
    gpmigrate.fit(data=pd.concat([toy.labelled(400), in_cell(toy)[100:101]]))
    gpmigrate.refine(60)
    predictor = Predictor.load(Run(toy.folder / "gpmigrate-run"), "cpu")
    assert predictor.model.formula.to_bytes() == predictor.formula.to_bytes()
    assert len(predictor.model.excepted) > 5


def test_a_listed_policy_is_found_in_a_domain_too_large_to_number():
    domain = Domain({name: Input(min=0, max=10**12) for name in "abc"}, [])
    rng = np.random.default_rng(0)
    policies = np.unique(10**12 - rng.integers(12, size=(2_000, 3)), axis=0)
    listed = rng.permutation(len(policies))[:300]
    expected = np.zeros(len(policies))
    expected[listed] = np.arange(1, 301)
    assert Program([place_among(domain, policies[listed], range(3))])(policies)[0].tolist() == expected.tolist()


def test_a_batch_calculator_is_probed_round_a_mistyped_rate_in_few_nights():
    toy = Toy(".", **mistyped((9.4, "p.amount > 0"))).as_batch()
    gpmigrate.fit(data=pd.concat([toy.labelled(400), in_cell(toy)[100:101]]))
    for _ in range(7):
        try:
            gpmigrate.refine(12_000)
        except gpmigrate.WaitingError:
            policies = gpmigrate.ask()
            gpmigrate.tell(policies.join(toy.truth(policies)))
    status = gpmigrate.status()
    assert (status.certified, [odd.is_listed for odd in status.odd_answers]) == (True, [True])
    assert worst_excess(in_cell(toy)) <= 1
