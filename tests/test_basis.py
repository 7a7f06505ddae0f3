"""The basis family: its arithmetic against slow routes, and what it finds by itself on invented tariffs."""

import importlib.util
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from composed import composed
from toys import EXAMPLES, Toy, worst_excess

import gpmigrate
from gpmigrate.calculators.python import PythonCalculator
from gpmigrate.formula import Program
from gpmigrate.mortality import collection
from gpmigrate.surrogates.families.basis.circuit import Circuit
from gpmigrate.surrogates.families.basis.describe import sources
from gpmigrate.surrogates.families.basis.hypothesis import Anchor, Hypothesis
from gpmigrate.surrogates.families.basis.lowering import Lowering
from gpmigrate.surrogates.families.basis.storage import decoded, encoded
from gpmigrate.surrogates.families.basis.structure import (
    NOW,
    Inverse,
    Kind,
    Place,
    PresentValue,
    Side,
    Status,
    Term,
    Years,
)
from gpmigrate.surrogates.families.basis.survival import Policies
from gpmigrate.surrogates.families.basis.vocabulary import Vocabulary
from gpmigrate.surrogates.registry import create
from gpmigrate.survey.findings import Findings
from gpmigrate.tariff import load_tariff, parse_tariff
from gpmigrate.tariff.axes import Axes

MANY_ROLES = parse_tariff("""
    constraints = ["e < d"]
    [inputs]
    a = { min = 20, max = 60 }
    b = { min = 25, max = 65 }
    c = { values = ["x", "y"] }
    d = { min = 3, max = 25 }
    e = { min = 0, max = 24 }
    f = { values = [1, 2, 4, 12] }
    g = { min = 1950, max = 1990 }
    h = { min = 0.0, max = 1.0, step = 0.01 }
    s = { min = 1000, max = 9000 }
    [outputs]
    worth = { rel = 1e-6 }
""")


def random_hypothesis(seed):
    """Any terms and effects of the vocabulary, with small random numbers."""
    rng, vocabulary = np.random.default_rng(seed), Vocabulary(Axes(MANY_ROLES))
    life, term = Years(((0, 1),)), (Years(((3, 1),)),)
    per_year = Inverse(PresentValue(Kind.ANNUITY, Status((life,)), NOW, term), 0)
    hypothesis = Hypothesis({Term(Place(0), (per_year,)): 1.0}, noise={0: 0.1}, last_age=int(rng.integers(95, 126)))

    def pick(options):
        return options[rng.integers(len(options))]

    for place in (Place(0), Place(0), per_year, Place(0), Place(0, Side.LOADING)):
        hypothesis = hypothesis.tidied()
        contexts = [c for c in vocabulary.contexts(hypothesis, is_last_resort=True) if c not in vocabulary.amounts]
        values = [] if place == Place(0, Side.LOADING) else [pick(vocabulary.present_values(hypothesis))]
        parts = [Term.of(place, pick(contexts), *values), pick(vocabulary.effects(hypothesis, depth=2))]
        hypothesis = hypothesis.with_parts(parts)
    table = next(table for table in collection() if table.select.size)
    return replace(
        hypothesis,
        terms={term: number or 1e-5 * rng.random() for term, number in hypothesis.terms.items()},
        effects={
            e: w._replace(values=rng.normal(0, w.spread / 9, len(w.values))) for e, w in hypothesis.effects.items()
        },
        published={life: (Anchor((), table),)} if seed % 3 == 0 else {},
    )


@pytest.fixture(params=range(12))
def hypothesis(request):
    return random_hypothesis(request.param)


def circuit_of(hypothesis, levels):
    circuit = Circuit(hypothesis, Policies(MANY_ROLES, levels, torch.device("cpu")))
    return circuit, circuit.parameters(hypothesis)


def test_the_formula_gives_what_the_solver_fitted(hypothesis):
    levels = MANY_ROLES.domain.edges(200, np.random.default_rng(0))
    circuit, parameters = circuit_of(hypothesis, levels)
    stored = decoded(encoded(hypothesis, arrays := {}), arrays)
    formula = Program([Lowering(MANY_ROLES, stored).output(0)])
    np.testing.assert_allclose(formula(levels), circuit.evaluate(parameters).outputs, rtol=1e-10)


def test_the_jacobian_is_the_slope_of_the_outputs(hypothesis):
    rng = np.random.default_rng(0)
    circuit, parameters = circuit_of(hypothesis, MANY_ROLES.domain.sample(30, rng))
    evaluation = circuit.evaluate(parameters, with_slopes=True)
    step = 1e-6 * parameters * torch.tensor(rng.normal(size=len(parameters)))
    slow = (circuit.evaluate(parameters + step).outputs - circuit.evaluate(parameters - step).outputs) / 2
    fast = circuit.jacobian(circuit.slopes(evaluation)) @ step
    np.testing.assert_allclose(fast, slow, rtol=1e-5, atol=1e-13)


def test_a_move_that_no_source_feels_changes_nothing(hypothesis):
    """`explain` rests on this when it says that inputs are ignored, or act only through a sum."""
    domain, used = MANY_ROLES.domain, sources(hypothesis, MANY_ROLES.domain)
    formula, levels = (
        Program([Lowering(MANY_ROLES, hypothesis).output(0)]),
        domain.sample(200, np.random.default_rng(0)),
    )
    moves = [((column, 1),) for column in range(9)] + [((0, 1), (3, -1)), ((0, 1), (3, -1), (4, -1)), ((3, 1), (4, 1))]
    unfelt = [move for move in moves if all(map(Findings([move], []).allows, used))]
    assert unfelt
    for move in unfelt:
        moved = levels + [dict(move).get(column, 0) for column in range(9)]
        inside = domain.contains(moved)
        np.testing.assert_allclose(formula(moved[inside]), formula(levels[inside]), rtol=1e-9)


def fresh_answers(source, count=3_000):
    tariff = load_tariff(source)
    rng = np.random.default_rng(9)
    levels = np.vstack([tariff.domain.sample(count, rng), tariff.domain.edges(count // 10, rng)])
    outputs = dict(zip(tariff.outputs, PythonCalculator(tariff)(levels).T, strict=True))
    return pd.DataFrame(tariff.domain.native(levels) | outputs)


# Between them: three products, select years, a cohort, a rating, and interest by group.
@pytest.mark.parametrize("seed", [2, 9, 20])
def test_a_composed_tariff_certifies_from_a_thousand_calls(seed):
    source = composed(seed).write(Path.cwd())
    gpmigrate.fit(source)
    status = gpmigrate.refine(10_000)
    assert (status.certified, status.calls["learning"] <= 1_000) == (True, True)
    assert worst_excess(fresh_answers(source)) <= 1


def test_two_lives_are_found_and_explained():
    assert gpmigrate.migrate(EXAMPLES / "two_lives/tariff.toml", budget=10_000).certified
    explained = " ".join(gpmigrate.explain()["value"])
    assert all(word in explained for word in ("two lives", "first_age", "partner_age", "from the start to duration"))


@pytest.mark.parametrize(
    ("name", "package", "seed"), [("joint_life", "lifeActuary", 0), ("whole_life_select_us", "actuarialmath", 302)]
)
def test_other_peoples_calculators_certify(shared, name, package, seed):
    if not importlib.util.find_spec(package):
        pytest.skip("needs the packages of ../shared/calculators/requirements.txt")
    status = gpmigrate.migrate(shared / "calculators" / name / "tariff.toml", budget=10_000, seed=seed)
    assert (status.certified, status.calls["learning"] <= 1_000) == (True, True)


ENDOWMENT = """
    q = RATES(p.x.to_numpy()[:, None], np.arange(30), (p.s == "f").to_numpy()[:, None])
    alive = np.cumprod(np.hstack([np.ones((len(p), 1)), (1 - q[:, :-1]) / 1.03]), axis=1)
    annuity = (alive * (np.arange(30) < p.n.to_numpy()[:, None])).sum(axis=1)
    return pd.DataFrame({"premium": 1 / annuity - 0.03 / 1.03 + 0.002})
"""


def endowment(rates, tables=()):
    """`rates` is q in terms of the entry age x, the year k, whether the life is female, and the table T by its id."""
    inputs = 's = { values = ["m", "f"] }\nx = { min = 20, max = 60 }\nn = { min = 2, max = 30 }'
    table = f"""
    from gpmigrate.mortality import collection
    T = lambda number: next(table for table in collection() if table.name.endswith(f"(pymort {{number}})"))
    OWN = 0.0004 * 1.08 ** np.arange(-20, 80) * np.random.default_rng(3).uniform(0.9, 1.1, (2, 100))
    RATES = lambda x, k, female: {rates}"""
    toy = Toy(".", inputs, "premium = { rel = 1e-6 }", table + ENDOWMENT)
    toy.path.write_text(f"tables = {list(tables)}\n{toy.path.read_text()}")
    return toy


def learned(toy, budget=330):
    gpmigrate.migrate(budget=budget)
    assert worst_excess(toy.labelled(2_000)) <= 1
    return " | ".join(gpmigrate.explain()["premium"])


@pytest.mark.parametrize(
    ("rates", "words"),
    [
        ("np.where(female, T(33004).ultimate[x + k], T(33003).ultimate[x + k])", "(pymort 33004) where s is f"),
        ("T(33003).ultimate[x + k - 3 * female]", "(pymort 33003), 3 years younger where s is f"),
        ("T(33003).ultimate[x + k] * np.where(female, 0.8, 1)", "matches 0.8 times DAV"),
        ("0.7 * T(33003).ultimate[x + k] + 0.3 * T(33004).ultimate[x + k]", "70% of DAV"),
        ("np.where(k < 25, T(3291).select[x, np.minimum(k, 24)], T(3291).ultimate[x + k])", "(pymort 3291)"),
    ],
    ids=["by sex", "shifted", "a multiple", "a blend", "select"],
)
def test_a_published_table_is_recognised(rates, words):
    assert words in learned(endowment(rates), budget=250)


def test_answers_refute_a_table_that_differs_at_one_age():
    explained = learned(endowment("T(33003).ultimate[x + k] * np.where(x + k == 83, 1.05, 1)"), budget=500)
    assert ("matches" in explained, "from a fitted table" in explained) == (False, True)


OWN = 0.0004 * 1.08 ** np.arange(-20, 80) * np.random.default_rng(3).uniform(0.9, 1.1, (2, 100))


def write_csv():
    pd.DataFrame({"Alter": range(100), "Männer": OWN[0], "Frauen": OWN[1]}).to_csv(
        "own.csv", sep=";", decimal=",", index=False, encoding="cp1252"
    )
    return ["own.csv"], "Frauen (own.csv) where s is f"


def write_xtbml():
    for name, rates in zip(("men", "women"), OWN, strict=True):
        cells = "\n".join(f"<Y  t='{age}' > {rate!r} </Y>" for age, rate in enumerate(rates.tolist()))
        Path(f"{name}.xml").write_text(
            f"<XTbML><ContentClassification><TableName>Our {name} &amp; co</TableName></ContentClassification>"
            f"<Table><Values><Axis>{cells}</Axis></Values></Table></XTbML>",
            encoding="utf-16",
        )
    return ["men.xml", "women.xml"], "Our women & co (women.xml) where s is f"


@pytest.mark.parametrize("write", [write_csv, write_xtbml])
def test_the_tariff_files_own_tables_are_candidates(write):
    tables, words = write()
    assert words in learned(endowment("OWN[1 * female, x + k]", tables), budget=250)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("gone.csv", None, "Check the path"),
        ("own.csv", "age,q\n20,1.5\n21,1.7\n", "Divide rates per thousand"),
        ("own.csv", "age,q\n20,0.001\n25,0.002\n", "rise by one"),
        ("own.csv", "age,q\n20,low\n21,high\n", "no mortality table"),
        ("own.xml", "<XTbML><Table>", "Export it anew"),
        ("own.xml", "<XTbML/>", "holds no XTbML table"),
    ],
)
def test_a_table_that_cannot_be_read_is_named_before_any_call(cli, name, content, cause):
    toy = endowment("OWN[0, x + k]", [name])
    if content:
        Path(name).write_text(content)
    outcome = cli("fit")
    assert (outcome.code, name in outcome.err, cause in " ".join(outcome.err.split())) == (2, True, True)
    assert not toy.asked()


def test_outputs_share_one_basis_in_whatever_order_they_are_listed():
    made = composed(6)
    head, outputs = made.tariff_file().split("[outputs]\n")
    for order in (1, -1):
        tariff = parse_tariff(head + "[outputs]\n" + "\n".join(outputs.splitlines()[::order]))
        levels = tariff.domain.sample(400, np.random.default_rng(0))
        policies = pd.DataFrame(tariff.domain.native(levels))
        model = create("auto", tariff, {}, 0, "cpu")
        model.fit(levels, made.price(policies)[list(tariff.outputs)].to_numpy())
        assert [own.smooth.is_settled for own in model.outputs.values()] == [True, True]
        assert len(model.save()[0]["families"]["basis"]["hypotheses"]) == 1


def test_where_no_basis_fits_the_run_is_that_of_the_other_families():
    inputs = "x = { min = 20, max = 60 }\nn = { min = 2, max = 30 }"
    toy = Toy(
        ".", inputs, "worth = { rel = 1e-6 }", 'return pd.DataFrame({"worth": 2 + np.sin(p.x * p.x) + TABLE[p.n]})'
    )
    for name, families in (("all", "basis,ratio,gp"), ("others", "ratio,gp")):
        gpmigrate.migrate(budget=300, run=name, hp={"families": families})
    first, second = np.array_split(toy.asked(), 2)
    assert first.tolist() == second.tolist()
