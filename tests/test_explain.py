"""`explain` writes the tariff down, and says no more than the answers show."""

import json
from pathlib import Path

import numpy as np
import pytest
from composed import composed
from statements import Checker
from test_formula import AGE, AMOUNT, EXAMPLES, KIND, PARTS, formula_of

import gpmigrate
from gpmigrate.formula.formula import node_kinds
from gpmigrate.formula.node import Quotient
from gpmigrate.formula.words import written
from gpmigrate.run import Run


def test_klv_is_written_down_with_its_table_its_interest_and_its_costs(cli):
    assert gpmigrate.migrate("klv", budget=10_000).certified
    found = gpmigrate.explain()
    male, female, interest = found.basis["basis"]
    assert "(pymort 33003) where sex is male" in male
    assert "(pymort 33004) where sex is female" in female
    assert interest == "interest 1.25%"
    assert found.formulas["part1"] == "0.97 · ä(age, premium_term) − 0.025 · premium_term"
    premium = "round(sum_insured · (A(age, term) + 0.001 · ä(age, term)) / part1 + 18, 0.01)"
    assert found.formulas["premium"] == premium
    assert "reserve, inside another formula, is not yet rounded" in found.notation
    assert premium in cli("explain").out
    assert json.loads(cli("explain", "--json").out)["formulas"] == found.formulas
    page = Path("gpmigrate-run/report.html").read_text(encoding="utf-8")
    assert premium in page
    assert "The mortality in the formula" in page


@pytest.mark.parametrize(
    ("seed", "interest"), [(1, "interest 4%"), (3100, "interest not named"), (4027, "interest not named")]
)
def test_the_interest_is_named_only_where_the_answers_tell_it(seed, interest):
    tariff = composed(seed)
    assert gpmigrate.migrate(tariff.write(Path.cwd()), budget=10_000).certified
    found, checker = gpmigrate.explain(), Checker(tariff, Run(Path("gpmigrate-run")))
    assert found.basis["basis"][-1].startswith(interest)
    assert not checker.false_statements(found)
    wrong = [f"ignores {tariff.names['age']}", "has interest 9%", f"is proportional to {tariff.names['age']}"]
    assert not any(checker.holds(tariff.names[tariff.outputs[0]], line) for line in wrong)


@pytest.mark.parametrize(
    ("node", "words"),
    [
        (AGE - (PARTS + AMOUNT), "age − (parts + amount)"),
        (AGE - (-2 * PARTS), "age + 2 · parts"),
        (AGE + (-2 * PARTS + AMOUNT), "age + amount − 2 · parts"),
        (AGE + (-2 * PARTS - AMOUNT), "age − 2 · parts − amount"),
        (AGE / (2 * PARTS), "age / (2 · parts)"),
        ((-2 * AGE - PARTS) * AMOUNT, "(−2 · age − parts) · amount"),
        (Quotient(AGE + 1, PARTS / AMOUNT), "(age + 1) / (parts / amount)"),
        (AGE / 3 + 1 / 3, "age / 3 + 0.33333333…"),
        (
            np.where(np.minimum(KIND >= 1, PARTS > 3), AGE, 0),
            "(if kind is b or c and parts is 4 or 12 then age, else 0)",
        ),
        ((AGE < 30) * AMOUNT, "[age < 30] · amount"),
        (EXAMPLES["accrual"], "sum(year = 1 to parts: amount / year · (1 + age / 1000)^(parts − year))"),
    ],
)
def test_the_words_mean_what_the_nodes_compute(node, words):
    assert written(formula_of(node)).formulas["worth"] == words


@pytest.mark.parametrize("node", EXAMPLES.values(), ids=EXAMPLES)
def test_every_kind_of_node_has_words(node):
    formulas = written(formula_of(node)).formulas
    assert formulas["worth"]
    assert not [kind for kind in node_kinds() for words in formulas.values() if f"{kind}(" in words]
