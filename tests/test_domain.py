"""The domain and its expressions, against plain Python over a listing of every policy."""

import itertools
import re
from collections import Counter
from fractions import Fraction
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpmigrate import arrays
from gpmigrate.arrays import among, distinct, without
from gpmigrate.certification.tally import Tally
from gpmigrate.tariff import Domain, Input, Output, load_tariff
from gpmigrate.tariff.expressions import Expression

INPUTS = {
    "kind": Input(values=["x", "y", "z"]),
    "a": Input(min=-3, max=8),
    "b": Input(min=1, max=9),
    "c": Input(values=[12, 1, 4]),
}
VALUES = [["x", "y", "z"], range(-3, 9), range(1, 10), [1, 4, 12]]

numbers = st.recursive(
    st.sampled_from(["a", "b", "c", "2", "7"]),
    lambda inner: st.one_of(
        st.builds("({} {} {})".format, inner, st.sampled_from("+-*"), inner),
        st.builds("({} {} {})".format, inner, st.sampled_from(["//", "%"]), st.sampled_from(["b", "c", "3"])),
        st.builds("{}({}, {})".format, st.sampled_from(["min", "max"]), inner, inner),
        st.builds(str.format, st.sampled_from(["abs({})", "(-{})", "({} ** 2)", "({} / 4)"]), inner),
    ),
    max_leaves=4,
)
conditions = st.recursive(
    st.one_of(
        st.builds("a + {} {} {}".format, numbers, st.sampled_from(["<", "<=", "==", "!=", ">", ">="]), numbers),
        st.sampled_from(['kind == "y"', 'kind not in ["x", "z"]', "c in (1, 12)", "0 <= a < b"]),
    ),
    lambda inner: st.builds("({} {} {})".format, inner, st.sampled_from(["and", "or", "and not"]), inner),
    max_leaves=3,
)


def listed(constraints):
    policies = [dict(zip(INPUTS, values, strict=True)) for values in itertools.product(*VALUES)]
    return [tuple(policy.values()) for policy in policies if all(eval(rule, dict(policy)) for rule in constraints)]


def as_tuples(domain, levels):
    return list(zip(*(column.tolist() for column in domain.native(levels).values()), strict=True))


@given(st.lists(conditions, max_size=3))
def test_count_listing_samples_and_edges_agree_with_python(constraints):
    domain, expected = Domain(INPUTS, constraints), listed(constraints)
    assert domain.count == len(expected)
    assert as_tuples(domain, domain.enumerate()) == expected
    if expected:
        rng = np.random.default_rng(0)
        drawn = domain.sample(30, rng)
        found = np.vstack([drawn, domain.edges(30, rng), domain.neighbours(drawn, rng)])
        assert set(as_tuples(domain, found)) <= set(expected)
        assert domain.span({1: 1, 2: -1}) == (min(p[1] - p[2] for p in expected), max(p[1] - p[2] for p in expected))


@pytest.mark.parametrize(
    "rule",
    ["a % b < b % c", "c - a % b > a % b != b", "min(b % a, 3) <= 5", "max(a / a, 0) >= 0", "a * 1e999 <= 1e999"],
)
def test_unbounded_and_undefined_values_neither_lose_nor_add_policies(rule):
    domain, everything = Domain(INPUTS, [rule]), Domain(INPUTS, []).enumerate()
    assert domain.enumerate().tolist() == everything[Expression(rule, INPUTS, condition=True)(everything) > 0].tolist()


def test_samples_are_uniform():
    domain = Domain(INPUTS, ["a + b <= 7", 'kind != "x" or c == 4'])
    counts = np.array(list(Counter(as_tuples(domain, domain.sample(200_000, np.random.default_rng(0)))).values()))
    assert len(counts) == domain.count
    chi_square = ((counts - counts.mean()) ** 2 / counts.mean()).sum()
    assert abs(chi_square - domain.count) < 4 * np.sqrt(2 * domain.count)


def test_edges_reach_every_corner():
    domain = load_tariff("k2204").domain
    found = {policy[1:] for policy in as_tuples(domain, domain.edges(300, np.random.default_rng(0)))}
    assert {(0, 1), (0, 60), (25, 60), (75, 10), (75, 1)} <= found


def test_huge_domains_are_counted_exactly():
    assert load_tariff("r1_08").domain.count == 3_241_070_400
    shapes = sum(term * term for age in range(18, 61) for term in range(5, 41) if age + term <= 85)
    assert load_tariff("klv").domain.count == shapes * 2 * 4 * 49_500_001


def test_a_constraint_on_an_amount_is_counted_exactly():
    inputs = {"age": Input(min=20, max=60), "amount": Input(min=1000.0, max=500000.0, step=0.01)}
    domain = Domain(inputs, ["amount <= 5000 * age"])
    assert domain.count_is_exact
    assert domain.count == sum((5000 * age - 1000) * 100 + 1 for age in range(20, 61))


def test_a_constraint_between_two_amounts_still_samples_uniformly():
    amount = Input(min=0.0, max=500000.0, step=0.01)
    domain = Domain({"death": amount, "survival": amount}, ["death <= survival"])
    drawn = domain.sample(20_000, np.random.default_rng(0))
    assert not domain.count_is_exact
    assert (drawn[:, 0] <= drawn[:, 1]).all()
    assert drawn.mean(axis=0) / amount.size == pytest.approx([1 / 3, 2 / 3], abs=0.01)
    assert domain.count == pytest.approx(amount.size**2 / 2, rel=1e-4)


def test_decimal_steps_compare_as_decimals():
    rate = Input(min=0.0, max=0.3, step=0.1)
    assert Domain({"a": rate, "b": rate}, ["a + b == 0.3"]).count == 4
    assert rate.levels(np.array([0.1 + 0.2, 0.15, 0.4, np.nan, -np.inf])).tolist() == [3, -1, -1, -1, -1]


DECIMALS = {
    "a": Input(min=0.0, max=0.05, step=0.0025),
    "b": Input(values=[0.01, 0.02, 0.1, 0.3]),
    "m": Input(min=2e7, max=20_000_000.03, step=0.01),
}
decimals = st.recursive(
    st.sampled_from(["a", "b", "0.03", "0.1", "1", "(m - 20000000)"]),
    lambda inner: st.one_of(
        st.builds("({} {} {})".format, inner, st.sampled_from("+--*"), inner),
        st.builds(str.format, st.sampled_from(["abs({})", "({} / 3)", "({} / b)", "({} % 0.03)", "({} // b)"]), inner),
    ),
    max_leaves=4,
)


def assert_exact(rule):
    values = [[Fraction(spec.show(level)) for level in range(spec.size)] for spec in DECIMALS.values()]
    exact = compile(re.sub(r"\d+\.?\d*", r"F('\g<0>')", rule), "", "eval")
    allowed = [eval(exact, dict(zip("abm", row, strict=True), F=Fraction)) for row in itertools.product(*values)]
    domain = Domain(DECIMALS, [rule])
    assert domain.contains(Domain(DECIMALS, []).enumerate()).tolist() == allowed
    assert domain.count == sum(allowed)


@pytest.mark.parametrize(
    "rule",
    [
        "0.03 - a - b >= 0",
        "0.03 - a - b > 0",
        "abs(a - b) <= 0.0025",
        "m - 20000000 == b",
        "m % 1 <= 0.01",
        "(1 + a) / (1 + b) - 1 >= 0",
        "a / 3 + a / 3 + a / 3 - b == 0",
    ],
)
def test_a_boundary_between_decimals_is_exact_also_in_onnx(rule):
    assert_exact(rule)
    runtime = pytest.importorskip("onnxruntime")
    from gpmigrate.exporting.graph import Graph

    domain, levels, graph = Domain(DECIMALS, [rule]), Domain(DECIMALS, []).enumerate(), Graph()
    inputs = [graph.input(name, is_text=False) for name in DECIMALS]
    graph.output("allowed", domain.constraints[0].evaluate(inputs.__getitem__))
    [allowed] = runtime.InferenceSession(graph.model("", {}).SerializeToString()).run(None, domain.native(levels))
    assert allowed.tolist() == domain.contains(levels).tolist()


@given(st.builds("{} - a {} {}".format, decimals, st.sampled_from(["<", "<=", "=="]), st.just("0") | decimals))
def test_constraints_on_decimals_agree_with_fractions(rule):
    assert_exact(rule)


def test_a_seed_draws_the_policies_that_it_drew_in_release_0_2_0():
    domain = Domain(DECIMALS, ["a + b <= 0.12", "m * a - 1000 * b >= 50000"])
    assert domain.sample(4, np.random.default_rng(0)).tolist() == [[9, 1, 2], [18, 1, 2], [13, 1, 2], [12, 1, 3]]


def test_the_truth_is_never_rounded():
    spec, truth = Output(abs=0.02, round=1), np.array([302.455, 302.02, 301.97, 302 + 1e-10])
    assert spec.error(np.full(4, 302.3), truth).tolist() == [-0.455, -0.02, 0.03, 0]
    assert (spec.excess(np.full(4, 302.3), truth) > 1).tolist() == [True, False, True, False]


@pytest.mark.parametrize("kept", [50, 20_000])
@pytest.mark.parametrize(
    ("misses", "region"),
    [
        ("30 <= age < 50", r"age 3\d to 4\d(: .*)?"),
        ("30 <= age < 50 or age * term % 101 == 7", r"age 3\d to 4\d: .*"),
        ("age * term % 7 == 1", "in no one region"),
    ],
)
def test_a_reported_region_holds_what_it_counts(monkeypatch, kept, misses, region):
    monkeypatch.setattr("gpmigrate.tariff.regions._ENOUGH", kept)
    tariff = load_tariff("k2204")
    domain, name = tariff.domain, next(iter(tariff.outputs))
    levels = np.random.default_rng(0).permutation(domain.enumerate())
    is_missed = Expression(misses, dict(zip(domain.names, domain.inputs, strict=True)), condition=True)(levels) > 0
    errors = np.tile((is_missed * np.where(levels[:, 2] == 9, 100.0, 1.0))[:, None], len(tariff.outputs))
    tally = Tally(tariff, levels)
    for part in np.array_split(np.arange(len(levels)), 9):
        tally.add(levels[part], errors[part], 0 * errors[part])
    reported = tally.outputs[name].region
    assert re.fullmatch(region, reported)
    if found := re.fullmatch(r"age (\d+) to (\d+)(.*)", reported):
        ages = levels[is_missed, 1]
        inside = ((ages >= int(found[1])) & (ages <= int(found[2]))).sum()
        assert found[3] == ("" if inside == len(ages) else f": {inside:,} of the {len(ages):,} misses")


@given(st.integers(0, 50_000_000), st.sampled_from([-2, 2]))
def test_two_cents_pass_and_three_do_not(cents, step):
    spec, truth = Output(abs=0.02, round=0.01), np.array([cents / 100])
    assert spec.excess(truth + step / 100, truth) <= 1
    assert spec.excess(truth + 1.5 * step / 100, truth) > 1


def test_a_prediction_that_is_no_number_never_passes():
    assert (Output(abs=1.0).excess(np.array([np.nan, np.inf]), np.zeros(2)) > 1).all()


rows = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), max_size=12)


@given(rows, rows, st.sampled_from([arrays._hashes, lambda rows: rows.sum(axis=1)]))
def test_row_sets_agree_with_python_sets_even_if_hashes_clash(some, others, hashes):
    a, b = (np.array(part, dtype=np.int64).reshape(-1, 2) for part in (some, others))
    with patch.object(arrays, "_hashes", hashes):
        assert among(a, b).tolist() == [row in others for row in some]
        assert arrays.places(b, a).tolist() == [others.index(row) if row in others else -1 for row in some]
        assert list(map(tuple, distinct(a))) == list(dict.fromkeys(some))
        assert list(map(tuple, without(a, b))) == [row for row in dict.fromkeys(some) if row not in others]
