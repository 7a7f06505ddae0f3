"""The formula: what each node means, in NumPy and in ONNX, and that a stored one depends on nothing else."""

import dataclasses
import hashlib
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from toys import SAVINGS, Toy

import gpmigrate
from gpmigrate.exporting.graph import Graph
from gpmigrate.formula import Constant, Formula, Program, Reference, basis
from gpmigrate.formula.formula import node_kinds
from gpmigrate.formula.functions import Kernel, Polynomial, Rounding, TieRounding
from gpmigrate.formula.inputs import Input, Level, along
from gpmigrate.formula.listing import place_among
from gpmigrate.formula.node import FUNCTIONS, Operation, Quotient
from gpmigrate.formula.program import in_order
from gpmigrate.formula.survival import Accrual, ByYear, Commutation, EachYear, Kind, SurvivalSum, Year
from gpmigrate.formula.tables import Crossing, Nearest, Offset, Table
from gpmigrate.surrogates.exact import ExactGP
from gpmigrate.tariff import parse_tariff
from gpmigrate.tariff.axes import Axis

TARIFF = parse_tariff("""
    [inputs]
    kind = { values = ["a", "b", "c"] }
    age = { min = 20, max = 60 }
    parts = { values = [1, 2, 4, 12] }
    amount = { min = 0.5, max = 900.0, step = 0.01 }
    [outputs]
    worth = { abs = 1e-9 }
    [axes]
    odd = "age // parts + (kind == 'b') / (age % 7) + min(amount, 100) ** 0.5"
    fixed = "3 + 4"
""")
RNG = np.random.default_rng(0)
LEVELS = TARIFF.domain.sample(300, RNG)
KIND, AGE, PARTS, AMOUNT = (Input.of(TARIFF.domain, column) for column in range(4))
RATE = Reference("worth", "rate")
POINTS, WEIGHTS = RNG.random((2, 9)), RNG.normal(size=9)
LOG_RATES, SELECT = np.log(np.linspace(0.01, 1, 70)), RNG.normal(0, 0.1, (61, 3))
MORTALITY = ByYear(AGE, Constant(1.0), LOG_RATES, 20, sliding=True) + ByYear(AGE, KIND, SELECT, 20)
FORCE = ByYear(Constant(0.0), PARTS, np.full((1, 20), 0.004), 20)
START = Year(PARTS - 2, Constant(0.0), 19)
SURVIVAL_SUMS = {
    kind: SurvivalSum(kind.value, Commutation(FORCE, (MORTALITY,), 20), START, Year(70 - AGE, START, 19))
    for kind in Kind
}

EXAMPLES = {
    **SURVIVAL_SUMS,
    "certain": SurvivalSum("annuity", Commutation(FORCE, (), 20), START, Year(Constant(9.0), START, 19)),
    "quotient": Quotient(AMOUNT, KIND),
    "accrual": Accrual(AMOUNT / EachYear(), PARTS, 1 + AGE / 1000, 12),
    "constant": Constant(2.5),
    "next to one": (1 + 5e-8) * AMOUNT + AGE / (1 - 2e-8) + 1,
    "inputs": KIND + AGE * PARTS - AMOUNT,
    "reference": 2 * RATE,
    "cases": np.where(AGE < 30, AMOUNT, np.where(KIND, -1.0, PARTS)),
    "ties": TieRounding(AMOUNT / 8, 0.25, 1e-7, True),
    "rounding": Rounding((AMOUNT - 400) / 8, 0.05),
    "table": Table(Crossing((Level.of(TARIFF.domain, 0), Offset(AGE + PARTS, 25, 40))), RNG.normal(size=120)),
    "uneven table": Table(Nearest(AMOUNT, np.array([1.0, 50, 60, 700])), RNG.normal(size=4)),
    "polynomial": Polynomial(AMOUNT, 0.5, 900, (Constant(1.0), AGE, Constant(0.0), PARTS)),
    "kernel": Kernel((AGE / 60, AMOUNT / 900), POINTS, np.array([0.3, 2.0]), WEIGHTS),
    "rough kernel": Kernel((AGE / 60, AMOUNT / 900), POINTS, np.array([0.3, 2.0]), WEIGHTS, 1, 0.2),
    "listed": place_among(TARIFF.domain, LEVELS[:7], range(4)),
    "hint": along(TARIFF, Axis(hint="odd")),
    **{name: function(*(PARTS, KIND + 1)[: function.nin]) for name, function in FUNCTIONS.items()},
}
each_example = pytest.mark.parametrize("node", EXAMPLES.values(), ids=EXAMPLES)


def formula_of(node):
    return Formula.of(TARIFF, {RATE: AGE / 7, Reference.unrounded("worth"): node})


def values_of(node):
    return formula_of(node).predict(LEVELS)[:, 0]


def test_the_examples_hold_every_kind_of_node():
    assert {type(node).__name__ for node in in_order(EXAMPLES.values())} == node_kinds().keys()


@each_example
def test_numpy_and_onnx_agree(node):
    graph, names = Graph(), TARIFF.domain.names
    (value,) = Program([node], formula_of(node).values).run([graph.input(name, is_text=False) for name in names])
    graph.output("worth", value)
    session = onnxruntime.InferenceSession(graph.model("", {}).SerializeToString())
    (exported,) = session.run(None, dict(zip(names, LEVELS.T.astype(float), strict=True)))
    np.testing.assert_allclose(exported, values_of(node), rtol=1e-12, atol=1e-12)


@each_example
def test_a_stored_formula_is_the_same_formula(node):
    formula = formula_of(node)
    loaded = Formula.from_bytes(formula.to_bytes())
    assert (loaded, loaded.to_bytes()) == (formula, formula.to_bytes())
    np.testing.assert_array_equal(loaded.predict(LEVELS), formula.predict(LEVELS))
    assert loaded.predict(LEVELS[:0]).shape == (0, 1)


@pytest.mark.parametrize("damage", [lambda content: content[:-5], lambda content: content.replace(b"Table", b"Fable")])
def test_a_formula_that_cannot_be_read_is_a_clear_error(damage):
    with pytest.raises(gpmigrate.InputError, match="restore the run"):
        Formula.from_bytes(damage(formula_of(EXAMPLES["table"]).to_bytes()))


@pytest.mark.parametrize(
    "axis",
    [Axis(((3, 1),)), Axis(((1, -1), (2, 1))), Axis(((1, 1),), threshold=33), Axis(hint="odd"), Axis(hint="fixed")],
)
def test_an_axis_as_a_node_has_the_axis_values(axis):
    np.testing.assert_array_equal(values_of(along(TARIFF, axis)), axis.values(TARIFF, LEVELS))


def test_an_accrual_is_the_sum_of_its_years_with_interest():
    amounts, ages, years = map(values_of, (AMOUNT, AGE, PARTS))
    slow = sum((year <= years) * amounts / year * (1 + ages / 1000) ** (years - year) for year in range(1, 13))
    np.testing.assert_allclose(values_of(EXAMPLES["accrual"]), slow)


def test_the_tables_and_the_interest_are_read_off_the_nodes():
    heavier = MORTALITY + ByYear(AGE, np.equal(KIND, 1) * 1.0, np.full(70, np.log(0.5)), 20, sliding=True)
    lives, interest = basis.mortality(heavier), basis.interest(Commutation(FORCE, (), 20))
    assert (lives.age, lives.inputs, lives.table_of.tolist(), lives.has_select_years) == (AGE, [KIND], [0, 1, 0], True)
    np.testing.assert_allclose(lives.tables, np.exp(LOG_RATES) * [[1], [0.5]])
    np.testing.assert_allclose(interest.tables[interest.table_of, 0], np.expm1(0.004 * np.array([1, 2, 4, 12])))


@pytest.mark.parametrize("degrees", [1, 2, 7])
def test_a_polynomial_is_a_chebyshev_series(degrees):
    series = np.polynomial.Chebyshev(np.arange(1.0, degrees + 1), domain=[20, 60])
    node = Polynomial(AGE, 20, 60, tuple(map(Constant, series.coef)))
    np.testing.assert_allclose(values_of(node), series(values_of(AGE)), atol=1e-12)


@pytest.mark.parametrize("kind", Kind)
def test_a_survival_sum_is_the_sum_of_its_payments(kind):
    def slow(group, age, parts):
        start, v, alive, total = max(parts - 2, 0), np.exp(-0.004 * parts), 1.0, dict.fromkeys(Kind, 0.0)
        end = int(np.clip(70 - age, start, 19))
        for paid, year in enumerate(range(start, end), 1):
            q = min(np.exp(LOG_RATES[min(age + year, 69)] + (group * SELECT[age, year] if year < 3 else 0)), 1)
            total[Kind.ANNUITY] += alive
            total[Kind.RISING_ANNUITY] += alive * paid
            total[Kind.COVER] += alive * v * q
            total[Kind.RISING_COVER] += alive * v * q * paid
            alive *= v * (1 - q)
        total |= {Kind.YEARS: end - start, Kind.ENDOWMENT: alive, Kind.SHORTFALL: 1 - alive}
        total[Kind.INSURANCE] = total[Kind.COVER] + alive
        for year in range(end, 20):
            total[Kind.DEFERRED] += alive
            alive *= v * (1 - np.exp(LOG_RATES[min(age + year, 69)]))
        return total[kind]

    is_young = values_of(AGE) < 50
    expected = [slow(*map(int, policy)) for policy in Program([KIND, AGE, PARTS])(LEVELS[is_young]).T]
    np.testing.assert_allclose(values_of(SURVIVAL_SUMS[kind])[is_young], expected, rtol=1e-9, atol=1e-12)


def test_a_survival_sum_is_the_same_in_a_large_batch_and_alone():
    program, levels = Program([SURVIVAL_SUMS[Kind.INSURANCE]]), TARIFF.domain.sample(9_000, np.random.default_rng(1))
    np.testing.assert_array_equal(program(levels)[0, :40], [program(row[None])[0, 0] for row in levels[:40]])


def test_kernel_nodes_give_the_mean_of_the_gp():
    features = [AGE / 60, AMOUNT / 900]
    x, gp = Program(features)(LEVELS).T, ExactGP(2, [0], torch.device("cpu"))
    gp.fit(x[:40], np.sin(9 * x[:40, 0]) + np.random.default_rng(1).random(40), steps=5, rows=40)
    slow = gp.kernel(torch.tensor(x), gp.support).to_dense() @ gp.weights * gp.moments[1] + gp.moments[0]
    np.testing.assert_allclose(values_of(gp.mean(features)), slow.detach(), atol=1e-9)


def test_a_node_cannot_change():
    values = np.ones(3)
    node = Table(Level.of(TARIFF.domain, 0), values)
    values[0] = 5
    assert (values_of(node) == 1).all()
    with pytest.raises(ValueError, match="read-only"):
        node.values[0] = 5
    with pytest.raises(dataclasses.FrozenInstanceError):
        node.values = values


def test_equal_subtrees_are_computed_once(monkeypatch):
    computed, compute = [], Operation.compute
    monkeypatch.setattr(Operation, "compute", lambda node, of: computed.append(node.function) or compute(node, of))
    values_of(np.exp(AGE / 9) + np.exp(Input.of(TARIFF.domain, 1) / 9))
    assert computed == ["divide", "exp", "add"]


def test_a_long_sum_needs_neither_recursion_nor_an_array_for_each_term():
    formula = Formula.from_bytes(formula_of(sum(AGE * term for term in range(2, 2_002))).to_bytes())
    levels = np.tile(LEVELS, (30, 1))
    formula.predict(levels[:1])
    tracemalloc.start()
    total, peak = formula.predict(levels), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (total[:, 0] == (levels[:, 1] + 20) * sum(range(2, 2_002))).all()
    assert peak < 20 * total.nbytes


def test_a_formula_leaves_out_the_values_that_no_output_needs():
    assert [RATE in formula_of(node).values for node in (AGE, 2 * RATE)] == [False, True]


def test_the_models_hash_is_that_of_its_formula_file(savings):
    (path,) = Path("gpmigrate-run").glob("model-formula-*")
    assert gpmigrate.certify(savings.labelled(5)).hashes["model"] == hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.mark.parametrize("model", ["auto", "gp"])
def test_predict_explain_verify_and_export_load_no_torch(model):
    rows = Toy(".", **SAVINGS).labelled(20)
    gpmigrate.fit(model=model, budget=60)
    gpmigrate.certify(rows)
    rows.to_csv("in.csv", index=False)
    script = """if True:
        import sys, gpmigrate.cli
        for command in ("predict in.csv --out out.csv", "explain", "verify", "export --out model.onnx"):
            gpmigrate.cli.app(command.split(), standalone_mode=False)
        sys.exit("torch" in sys.modules)
    """
    assert "Verified" in subprocess.check_output([sys.executable, "-c", script], text=True)
    assert len(pd.read_csv("out.csv").dropna()) == 20


def test_editing_a_heuristic_changes_nothing_about_a_stored_model(edit_heuristics):
    body = SAVINGS["body"].replace("p.amount * rate", "p.amount * rate * (1.05 - 0.05 / p.parts)")
    inputs = SAVINGS["inputs"] + "parts = { values = [1, 2, 4, 12] }"
    rows = Toy(".", **SAVINGS | {"body": body, "inputs": inputs}).labelled(50)
    gpmigrate.fit(hp={"families": "ratio"})
    before, explained = gpmigrate.predict(rows, std=True), gpmigrate.explain()
    edit_heuristics()
    pd.testing.assert_frame_equal(gpmigrate.predict(rows, std=True), before, check_exact=True)
    assert gpmigrate.explain() == explained
