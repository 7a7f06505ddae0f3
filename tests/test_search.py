"""The steps of `auto`'s search, each on answers whose structure is known."""

import numpy as np
import pytest
import torch

from gpmigrate.surrogates.auto.order import building_order
from gpmigrate.surrogates.auto.pieces import Ingredients, find_pieces
from gpmigrate.surrogates.auto.rules import learn_rules
from gpmigrate.surrogates.families.ratio.fitted import Form, Ratio
from gpmigrate.surrogates.families.ratio.frame import Frame, Side
from gpmigrate.surrogates.families.ratio.growth import Space
from gpmigrate.surrogates.families.ratio.starts import wide_start
from gpmigrate.surrogates.families.samples import Rows, Sample, proportional_amount
from gpmigrate.survey.findings import findings_of
from gpmigrate.tariff import parse_tariff
from gpmigrate.tariff.axes import Axes, Axis

TARIFF = parse_tariff("""
    [inputs]
    a = { min = 0, max = 19 }
    b = { min = 0, max = 14 }
    c = { min = 0, max = 11 }
    amount = { min = 1000, max = 90000 }
    [outputs]
    first = { abs = 1e-7, rel = 1e-6 }
    second = { abs = 1e-7, rel = 1e-6 }
""")
AXES = Axes(TARIFF)
LEVELS = TARIFF.domain.sample(600, np.random.default_rng(0))
A, B, C, AMOUNT = LEVELS.T + np.array([0, 0, 0, 1000])[:, None]
TABLE = np.random.default_rng(1).uniform(1, 1.3, 40)
ALONG_A, ALONG_B, ALONG_SUM = Axis(((0, 1),)), Axis(((1, 1),)), Axis(((0, 1), (1, 1)))


def sample(y, rows=slice(400)):
    spec = TARIFF.outputs["first"]
    return Sample(Rows(LEVELS[rows], {}), y[rows], spec.unit(y[rows]), spec)


def searched(y, *, broad=False, doubted=()):
    frame = Frame(AXES, torch.device("cpu"))
    numbers = [frame.number(axis) for axis in [*AXES.inputs[:3], *AXES.pairs]]
    space = Space({Side.NUMERATOR: numbers, Side.DENOMINATOR: numbers}, set(map(frame.number, doubted)))
    start = Ratio.start(frame, Form(), sample(y), wide_start(frame, space, [], [], [], 800) if broad else {})
    return start.refit(space, np.random.default_rng(0), 30, -np.inf), space


def worst(ratio, y):
    """A table cannot be known at a sum of inputs that no answer has."""
    unseen = (np.arange(600) >= 400) & np.isin(A + B, (A + B)[:400])
    return ratio.sample.spec.excess(ratio.predict(Rows(LEVELS[unseen], {})), y[unseen]).max()


@pytest.mark.parametrize("broad", [False, True])
def test_growing_and_thinning_both_end_at_the_tables_of_a_ratio(broad):
    ratio, _ = searched(y := TABLE[A + B] / TABLE[A], broad=broad)
    assert set(ratio.rough_axes()) == {ALONG_SUM, ALONG_A}
    assert worst(ratio, y) <= 1


def test_pure_noise_gets_no_table():
    ratio, _ = searched(np.random.default_rng(2).normal(5, 0.05, 600))
    assert not ratio.sources
    assert ratio.expansion.noise == pytest.approx(0.01, rel=0.15)


def test_an_axis_that_the_survey_doubts_is_taken_if_the_answers_need_it():
    ratio, _ = searched(y := TABLE[A] + TABLE[B], doubted=[ALONG_B, *AXES.pairs])
    assert set(ratio.sources) == {ALONG_A, ALONG_B}
    assert worst(ratio, y) <= 1


@pytest.mark.parametrize(("power", "expected"), [(1, 3), (0, None), (2, None)])
def test_an_amount_is_found_only_in_the_first_power(power, expected):
    assert proportional_amount(AXES, sample(TABLE[A] * AMOUNT**power + 50)) == expected


def test_a_floor_a_share_and_a_cap_are_found_with_their_round_figures():
    first = TABLE[A] * AMOUNT
    second = first - np.clip(0.01 * first, 200, 700)
    made_of = Ingredients.of(AXES, LEVELS, np.column_stack([first, second]), [0])
    pieces = find_pieces(made_of, second, 0.0, TARIFF.outputs["second"].unit(second), np.random.default_rng(0))
    assert sorted(pieces.tolist()) == [[-700, 0, 1], [-200, 0, 1], [0, 0, 0.99]]


def test_rules_recover_a_condition_on_two_features_and_leave_the_others_out():
    inside = (A >= 12) & (C < 5)
    rules, default = learn_rules(np.column_stack([A, B, C]) * 1.0, np.column_stack([inside, ~inside]), 1)
    ((regime, splits),) = rules
    assert (regime, default, sorted(splits)) == (0, 1, [(0, True, 11, 12), (2, False, 4, 5)])


def order_of(outputs):
    """The first 30 policies come twice: with c at 0, and at 5."""
    levels = np.vstack([LEVELS[:30] * [1, 1, 0, 1], LEVELS[:30] * [1, 1, 0, 1] + [0, 0, 5, 0], LEVELS[30:]])
    answers = np.column_stack(outputs(*levels.T[:3], TABLE[levels[:, 0]] * (levels[:, 3] + 1000)))
    return building_order(AXES, levels, answers, findings_of(AXES, levels, answers), np.random.default_rng(0))


@pytest.mark.parametrize(
    ("outputs", "expected"),
    [
        pytest.param(lambda a, b, c, y: (np.maximum(y - 9_000, 0), y), [1, 0], id="a floor on the later"),
        pytest.param(lambda a, b, c, y: (y * TABLE[a + c], y), [1, 0], id="the later reads fewer inputs"),
        pytest.param(lambda a, b, c, y: (2 * y, y), [0, 1], id="each a line in the other"),
        pytest.param(lambda a, b, c, y: (y * TABLE[a + b] * (b > 3), y), [0, 1], id="a floor on something else"),
        pytest.param(
            lambda a, b, c, y: (y - 99 * c * (y < 30_000), np.maximum(y - 30_000, 0)),
            [0, 1],
            id="an input that only a floor hides",
        ),
    ],
)
def test_outputs_keep_their_order_unless_the_answers_give_a_reason(outputs, expected):
    assert order_of(outputs) == expected
