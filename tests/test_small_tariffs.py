"""The ratio family on the two large built-in tariffs, with narrow ranges."""

import re
from pathlib import Path

import pytest
from toys import fresh_policies, worst_excess

import gpmigrate
from gpmigrate.tariff import load_tariff
from tariffs import calculators

RANGES = {
    "klv": {"age": (48, 56), "term": (5, 12), "premium_term": (1, 12), "elapsed": (0, 11)},
    "r1_08": {
        "birth_year": (1970, 1975),
        "entry_age": (50, 57),
        "retirement_age": (62, 65),
        "premium_term": (1, 15),
        "elapsed": (0, 14),
    },
}


def narrowed(name):
    text = load_tariff(name).text
    for column, (least, greatest) in RANGES[name].items():
        text = re.sub(rf"(?m)^({column} = {{ )min = \d+, max = \d+", rf"\1min = {least}, max = {greatest}", text)
    return text


def worst_after_learning(name, text):
    Path("tariff.toml").write_text(text, encoding="utf-8")
    gpmigrate.fit(hp={"families": "ratio"})
    gpmigrate.refine(1_500)
    tariff = load_tariff("tariff.toml")
    policies = fresh_policies(tariff, 5_000)
    return worst_excess(policies.join(getattr(calculators, name)(policies, **tariff.parameters)))


@pytest.mark.parametrize("name", RANGES)
def test_a_small_version_comes_within_tolerance(name):
    assert worst_after_learning(name, narrowed(name)) <= 1
