"""The ratio family on the two large built-in tariffs, with narrow ranges."""

import re
from pathlib import Path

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
    gpmigrate.refine(1_800)
    tariff = load_tariff("tariff.toml")
    policies = fresh_policies(tariff, 5_000)
    return worst_excess(policies.join(getattr(calculators, name)(policies, **tariff.parameters)))


def test_a_small_r1_08_comes_within_tolerance():
    assert worst_after_learning("r1_08", narrowed("r1_08")) <= 1


def test_a_small_klv_comes_within_tolerance_even_with_its_outputs_in_reverse():
    head, outputs = narrowed("klv").split("[outputs]")
    assert worst_after_learning("klv", "\n".join([head, "[outputs]", *reversed(outputs.splitlines())])) <= 1
    explained = {name: " ".join(statements) for name, statements in gpmigrate.explain().items()}
    assert "reserve - 250" in explained["surrender_value"]
    assert "0.5075 × premium" in explained["instalment"]
    assert "builds on premium" in explained["reserve"]
