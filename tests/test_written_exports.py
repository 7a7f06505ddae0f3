"""The forms that people read: the Python module, the workbook and the folder of tables."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import libreoffice
import numpy as np
import openpyxl
import pandas as pd
import pytest
from test_formula import AGE, AMOUNT, EXAMPLES, FORCE, KIND, LEVELS, LOG_RATES, PARTS, START, TARIFF, formula_of
from toys import SAVINGS, Toy, fresh_policies

import gpmigrate
from gpmigrate.exporting import cells, forms, syntax
from gpmigrate.exporting.drafting import FORMS, PARTS_OF_OTHERS, plan_of
from gpmigrate.exporting.folder import files_of
from gpmigrate.exporting.module import ModuleRuntime, module_text
from gpmigrate.exporting.plan import UnwritableError
from gpmigrate.exporting.workbook import Workbook
from gpmigrate.formula import Constant, Formula, Reference
from gpmigrate.formula.formula import node_kinds
from gpmigrate.formula.functions import Kernel, Rounding
from gpmigrate.formula.inputs import Input, Level
from gpmigrate.formula.listing import place_among
from gpmigrate.formula.program import in_order
from gpmigrate.formula.survival import ByYear, Commutation, SurvivalSum, Year
from gpmigrate.formula.tables import Crossing, Offset, Table
from gpmigrate.run import Run
from gpmigrate.storage import file_sha256
from gpmigrate.surrogates.shell.keys import Key, look_up
from gpmigrate.tariff import parse_tariff

ONE, ZERO = Constant(1.0), Constant(0.0)
ULTIMATE = ByYear(AGE, ONE, LOG_RATES - 2, 20, sliding=True) + ByYear(AGE, KIND, np.full(70, 0.1), 20, sliding=True)
LEVEL_FORCE = ByYear(ZERO, ONE, np.full((1, 20), np.log(1.0125)), 20)


def insurance(force, *lives, years=20):
    end = Year(70 - AGE, START, 19)
    return SurvivalSum("endowment insurance", Commutation(force, lives, years), START, end)


WRITABLE = {name: node for name, node in EXAMPLES.items() if Kernel not in map(type, in_order([node]))} | {
    "bands": look_up(TARIFF.domain, (Key(3, (950, 40_000)), Key(0), Key(2)), np.arange(36.0)) * AMOUNT,
    "shifted age": look_up(TARIFF.domain, (Key(1, shifts=((0, (0, 3, 5)),)), Key(2)), np.arange(184.0)),
    "rounding": Rounding((AMOUNT - 400) / 7, 0.05) + Rounding(AMOUNT / 7, 0.01),  # no halves, where last bits decide
    "wide table": Table(Crossing(tuple(Offset(AGE - k * PARTS, 9, 20) for k in range(3))), np.arange(8_000.0)),
    "levels": Level.of(TARIFF.domain, 3) * 0.5 - Level.of(TARIFF.domain, 2) + Level.of(TARIFF.domain, 1),
    "truths": (AGE < 30) + (AGE < 40) - np.equal(KIND, 1) * (PARTS > 2) - np.maximum(AGE > 50, PARTS < 2),
    "signs": -1 * (AGE - (PARTS - AMOUNT)) / (PARTS / -3.0) + -2 * AGE - -(AGE**-2.0),
    "two lives": insurance(FORCE, ULTIMATE, ByYear(AGE - PARTS, ONE, LOG_RATES - 3, 20, sliding=True)),
    "interest by year": insurance(ByYear(ZERO, ONE, np.linspace(0.04, 0.01, 20)[None], 20), ULTIMATE),
    "interest by band": insurance(LEVEL_FORCE + ByYear(ZERO, AGE >= 41, np.full((1, 20), 0.01), 20), ULTIMATE),
    "long sum": sum(AGE * term for term in range(2, 1_200)),
}  # fmt: skip
POLICIES = LEVELS[:60]


def plan_for(node):
    return plan_of(TARIFF, formula_of(node), "")


def sheet_rows(path, name):
    return list(openpyxl.load_workbook(path, data_only=True)[name].values)


def test_every_kind_of_node_has_a_form_or_a_refusal():
    assert {*FORMS, *PARTS_OF_OTHERS} == set(node_kinds().values())
    with pytest.raises(UnwritableError, match="worth rests on a Gaussian process"):
        plan_for(EXAMPLES["kernel"])


@pytest.mark.parametrize("node", WRITABLE.values(), ids=WRITABLE)
def test_the_module_and_the_workbook_compute_what_the_formula_does(node):
    plan, expected = plan_for(node), formula_of(node).predict(POLICIES)
    for runtime in (ModuleRuntime(module_text(plan), plan), Workbook(plan)):
        np.testing.assert_allclose(runtime(POLICIES)[0], expected, rtol=1e-9, atol=1e-9)
    assert json.loads(files_of(plan)["parameters.json"])["outputs"] == {"worth": "worth"}


def test_mortality_is_written_as_q_by_age_for_each_group_beside_the_interest():
    plan = plan_for(insurance(LEVEL_FORCE, ULTIMATE))
    q = np.exp(LOG_RATES[30] - 2 + 0.1 * np.arange(3))
    Path("t.xlsx").write_bytes(Workbook(plan).content)
    rows = {row[0]: row[1:] for row in sheet_rows("t.xlsx", "mortality")}
    assert (rows["kind"], rows[30]) == (("a", "b", "c"), pytest.approx(q))
    assert ("interest", 0.0125) in [row[:2] for row in sheet_rows("t.xlsx", "Calculator")]
    files = files_of(plan)
    Path("q.csv").write_bytes(files["mortality.csv"])
    assert pd.read_csv("q.csv").query("age == 30").set_index("kind").value.to_dict() == pytest.approx(
        dict(zip("abc", q, strict=True))
    )
    assert json.loads(files["parameters.json"])["parameters"] == {"INTEREST": 0.0125}
    assert "INTEREST = 0.0125 " in module_text(plan)


def test_what_is_known_of_the_basis_stands_in_every_form():
    note = "interest and mortality cannot be told apart"
    plan = plan_for(SurvivalSum("annuity", Commutation(LEVEL_FORCE, (ULTIMATE,), 20, (note,)), START, START))
    Path("t.xlsx").write_bytes(Workbook(plan).content)
    assert ("basis", note) in sheet_rows("t.xlsx", "In words")
    assert note in module_text(plan)
    assert f"basis: {note}" in json.loads(files_of(plan)["parameters.json"])["in_words"]


def test_a_rate_table_is_labelled_by_values_and_bands():
    Path("rates.csv").write_bytes(files_of(plan_for(WRITABLE["bands"]))["rate_table.csv"])
    assert pd.read_csv("rates.csv").set_index(["amount_from", "kind", "parts"]).value[10.0, "b", 12] == 19


ODD = parse_tariff(r"""
    name = "=1+1 \"\"\"\nraise SystemExit"
    constraints = ["x1 + R <= 0.3 or R == 0 or x1 / R > 4", "x1 // 0.1 % 3 != 2", "np or year != 2"]
    [inputs]
    class = { values = ["=1+1", "a*", "ab", "\"'\n", "<r>&</r>", "007", "{=A1}", "Ü"] }
    x1 = { min = 0.0, max = 0.9, step = 0.1 }
    R = { values = [0, 0.2, 0.5] }
    np = { values = [false, true] }
    year = { min = 1, max = 3 }
    "=SUM(A1) €\n'" = { min = -5, max = 25, step = 10 }
    [outputs]
    price = { abs = 1e-9, round = 0.05 }
    sum = { abs = 1e-9 }
""")
ODD_INPUTS = [Input.of(ODD.domain, column) for column in range(6)]
ODD_LEVELS = ODD.domain.sample(80, np.random.default_rng(0))
ODD_FORMULA = Formula.of(
    ODD,
    {
        Reference.unrounded("price"): look_up(ODD.domain, (Key(0), Key(3), Key(5)), np.arange(64.0))
        + np.equal(ODD_INPUTS[0], 3) * 100.01,
        Reference.unrounded("sum"): np.minimum(ODD_INPUTS[3], 0.5) + sum(ODD_INPUTS)
        + place_among(ODD.domain, np.unique(ODD_LEVELS[:9], axis=0), range(6)),
    },
)  # fmt: skip
# Every combination of values, also those that the constraints forbid.
ANY_LEVELS = np.random.default_rng(1).integers(ODD.domain.sizes, size=(200, 6))


def odd_results(levels):
    return np.where(ODD.domain.contains(levels)[:, None], ODD_FORMULA.predict(levels), np.nan)


def test_the_users_words_stay_text():
    plan = plan_of(ODD, ODD_FORMULA, "")
    for runtime in (ModuleRuntime(module_text(plan), plan), workbook := Workbook(plan)):
        np.testing.assert_allclose(runtime(ODD_LEVELS)[0], odd_results(ODD_LEVELS), atol=1e-12)
    Path("t.xlsx").write_bytes(workbook.content)
    every = [cell for sheet in openpyxl.load_workbook("t.xlsx") for row in sheet.rows for cell in row]
    assert {ODD.name, *ODD.domain.names, *ODD.domain.inputs[0].listed} <= {c.value for c in every if c.data_type == "s"}
    assert not [c.value for c in every if c.data_type == "f" and any(word in c.value for word in ("=1+1", "€", 'a*"'))]
    assert b'"\'=1+1"' in files_of(plan)["addition_table.csv"]


def test_both_forms_know_the_constraints_as_the_domain_does():
    plan, inside = plan_of(ODD, ODD_FORMULA, ""), ODD.domain.contains(ANY_LEVELS)
    assert 20 < inside.sum() < 180
    np.testing.assert_allclose(Workbook(plan)(ANY_LEVELS)[0], odd_results(ANY_LEVELS), atol=1e-12)
    module = ModuleRuntime(module_text(plan), plan)
    module(ANY_LEVELS[inside])
    for policy in ANY_LEVELS[~inside]:
        with pytest.raises(ValueError, match="breaks the rule"):
            module(policy[None])


@pytest.mark.skipif(not libreoffice.is_installed(), reason="needs libreoffice-calc and python3-uno")
def test_libreoffice_computes_the_same():
    node = sum(node for name, node in WRITABLE.items() if name not in ("long sum", "wide table"))
    Path("all.xlsx").write_bytes(Workbook(plan_for(node)).content)
    Path("odd.xlsx").write_bytes(Workbook(plan := plan_of(ODD, ODD_FORMULA, "")).content)
    policies = pd.DataFrame(TARIFF.domain.native(POLICIES)).to_dict("records")
    wrong = [{"age": 61}, {"age": 30.5}, {"age": "x"}, {"kind": "*"}, {"kind": ""}, {"parts": 3}, {"amount": 7.005}]
    odd = pd.DataFrame(ODD.domain.native(levels := np.vstack([ODD_LEVELS, ANY_LEVELS]))).set_axis(plan.inputs, axis=1)
    found, found_odd = libreoffice.recalculated(
        ("all.xlsx", [*policies, *(policies[0] | change for change in wrong)], ["worth"]),
        ("odd.xlsx", odd.to_dict("records"), ["price", "sum"]),
    )
    expected = np.vstack([formula_of(node).predict(POLICIES), np.full((len(wrong), 1), np.nan)])
    np.testing.assert_allclose(found, expected, rtol=1e-10)
    np.testing.assert_allclose(found_odd, odd_results(levels), atol=1e-12)


def test_the_module_needs_nothing_of_gpmigrate_and_refuses_what_predict_refuses(savings):
    gpmigrate.export("new.py")
    rng, policies = np.random.default_rng(0), fresh_policies(savings.tariff, 120).astype({"age": float})
    policies["sex"] = rng.choice(["male", "MALE", "w", "Female", "x", None], 120)
    policies["age"] += rng.choice([0, 0, 0, 0, 0.5, 9, -30, np.nan, np.inf], 120)
    own, price = gpmigrate.predict(policies), runpy.run_path("new.py")["price"]
    is_ok = own.status == "ok"
    assert 10 < is_ok.sum() < 110
    pd.testing.assert_series_equal(price(policies[is_ok]).premium, own.premium_predicted[is_ok], check_names=False)
    for row in policies.index[~is_ok]:
        with pytest.raises(ValueError, match="outside the tariff"):
            price(policies.loc[[row]])
    with pytest.raises(ValueError, match="need one column 'age'"):
        price(policies[is_ok].drop(columns="age"))
    assert price(policies[:0]).empty
    alone = "import sys; sys.modules['gpmigrate'] = None; import new"
    subprocess.run([sys.executable, "-c", alone], check=True)


@pytest.mark.parametrize("calculator", ['python = "new.py:price"', 'workbook = "new.xlsx"'])
def test_an_export_works_as_a_calculator(savings, calculator):
    gpmigrate.export("new.py" if "python" in calculator else "new.xlsx")
    lines = [calculator if line.strip().startswith("python") else line for line in savings.tariff.text.splitlines()]
    Path("new.toml").write_text("\n".join(lines))
    assert gpmigrate.fit("new.toml", budget=60, run="second").calls["learning"] > 20
    answers = Run(Path("second")).ledger.answers()
    policies = pd.DataFrame(savings.tariff.domain.native(answers.levels))
    np.testing.assert_allclose(answers.outputs[:, 0], gpmigrate.predict(policies).premium_predicted, rtol=1e-12)


def test_a_workbook_is_tried_on_the_first_contracts_of_a_large_portfolio(savings, monkeypatch):
    monkeypatch.setitem(forms.FORMS, ".xlsx", forms.FORMS[".xlsx"]._replace(most_contracts=25))
    gpmigrate.certify(savings.labelled(40))
    assert gpmigrate.export("tariff.xlsx").checked == 2_025


def test_a_folder_is_recorded_by_the_file_that_holds_its_hashes(cli, savings):
    gpmigrate.certify(savings.labelled(40))
    made = json.loads(cli("export", "--out", "tables", "--json").out)
    assert (made["checked"], made["certificates"]) == (2_040, ["certificates/001.json"])
    assert made["sha256"] == file_sha256(Path("tables/parameters.json"))
    tables = json.loads(Path("tables/parameters.json").read_text())["tables"].values()
    assert (
        {t["file"]: t["sha256"] for t in tables} == {p.name: file_sha256(p) for p in Path("tables").glob("*.csv")} != {}
    )


@pytest.mark.parametrize("out", ["new.py", "new.xlsx", "tables"])
def test_only_an_unchanged_export_is_replaced(cli, savings, out):
    assert gpmigrate.export(out).sha256 == gpmigrate.export(out).sha256
    (own := Path(out) if "." in out else Path(out, "notes.txt")).write_text("mine")
    outcome = cli("export", "--out", out)
    assert (outcome.code, own.read_text(), "left alone" in outcome.err) == (2, "mine", True)


@pytest.mark.parametrize(
    ("out", "words"), [("m.txt", "must end in"), ("no/tables", "a new folder"), (".", "a new folder")]
)
def test_a_destination_that_cannot_be_written_is_explained(cli, savings, out, words):
    outcome = cli("export", "--out", out)
    assert (outcome.code, words in outcome.err) == (2, True)


@pytest.mark.parametrize(("model", "words"), [("gp", "Gaussian process"), ("rf", "no formula")])
def test_a_model_that_cannot_be_written_down_is_refused(cli, model, words):
    Toy(".", **SAVINGS)
    gpmigrate.fit(model=model, budget=60)
    for out in ("m.py", "m.xlsx", "tables"):
        outcome = cli("export", "--out", out)
        assert (outcome.code, words in outcome.err, ".onnx" in outcome.err, Path(out).exists()) == (
            2,
            True,
            True,
            False,
        )


@pytest.mark.parametrize(
    ("out", "language"), [("m.py", syntax.Python), ("m.xlsx", cells.Cells), ("tables", syntax.Python)]
)
def test_a_form_that_disagrees_is_not_written(cli, savings, monkeypatch, out, language):
    monkeypatch.setitem(language.infix, "multiply", ("+", syntax.Binds.PRODUCT))
    outcome = cli("export", "--out", out)
    assert (outcome.code, Path(out).exists(), "would differ from `predict`" in outcome.err) == (2, False, True)
