"""Answers that are carried by hand."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from toys import ANNUITY, SAVINGS, Toy

import gpmigrate
from gpmigrate.tariff import load_tariff
from tariffs.calculators import k2204


def nights_until(verb, price):
    for night in range(12):
        try:
            return night, verb()
        except gpmigrate.WaitingError:
            policies = gpmigrate.ask()
            assert gpmigrate.tell(policies.join(price(policies)).sample(frac=1, random_state=0)).waiting == 0
    raise AssertionError("it is still waiting")


@pytest.mark.parametrize("seed", range(2))
def test_k2204_is_certified_in_four_nights(seed):
    tariff = load_tariff("k2204")
    Path("tariff.toml").write_text(tariff.text.replace('python = "tariffs.calculators:k2204"', "batch = true"), "utf-8")
    nights, status = nights_until(
        lambda: gpmigrate.migrate(budget=10_000, seed=seed), lambda p: k2204(p, **tariff.parameters)
    )
    assert (status.certified, status.certificate.scope) == (True, "exhaustive")
    assert nights <= 4
    assert status.calls["learning"] <= 2_500


def test_a_sampled_certificate_and_a_portfolio_each_take_one_night():
    toy = Toy(".", **SAVINGS).as_batch()
    assert nights_until(gpmigrate.fit, toy.truth)[0] == 1
    nights_until(lambda: gpmigrate.refine(1_500), toy.truth)
    rechecks = gpmigrate.status().calls["rechecks"]
    nights, certificate = nights_until(gpmigrate.certify, toy.truth)
    assert (nights, certificate.scope, certificate.certified) == (1, "sampled", True)
    contracts = toy.labelled(300).drop(columns="premium")
    nights, certificate = nights_until(lambda: gpmigrate.certify(contracts), toy.truth)
    assert (nights, certificate.checked, certificate.certified) == (1, 300, True)
    assert gpmigrate.status().calls["rechecks"] == rechecks + 6
    assert gpmigrate.verify().certified


def test_answers_may_come_in_parts_in_any_format_and_twice(cli):
    toy = Toy(".", **ANNUITY).as_batch()
    assert [cli("fit").code, cli("fit").code, cli("refine", "--budget", 900).code] == [4, 4, 4]
    assert "gpmigrate ask" in cli("status").out
    assert cli("ask", "--out", "asked.xlsx").code == 0
    policies = pd.read_excel("asked.xlsx", engine="openpyxl")
    rows = policies.join(toy.truth(policies))

    rows.assign(worth=rows.worth.where(rows.index < 100)).to_excel("asked.xlsx", index=False)
    assert "have not been handed in" in cli("ask", "--out", "asked.xlsx").err
    told = json.loads(cli("tell", "asked.xlsx", "--json").out)
    assert (told["new"], told["blank"], told["waiting"]) == (100, len(rows) - 100, len(rows) - 100)
    assert cli("fit").code == 4
    assert gpmigrate.ask().equals(policies[100:].reset_index(drop=True))

    pd.concat([rows, rows[-5:]])[::-1].to_csv("all.csv", index=False, sep=";", decimal=",")
    told = json.loads(cli("tell", "all.csv", "--json").out)
    assert (told["new"], told["repeated"], told["waiting"]) == (len(rows) - 100, 105, 0)
    assert cli("fit").code == 0
    assert gpmigrate.status().calls["total"] == len(rows)


def test_contradictions_store_nothing_and_strangers_and_rejections_are_counted(cli):
    toy = Toy(".", **ANNUITY).as_batch()
    cli("fit")
    rows = (policies := gpmigrate.ask()).join(toy.truth(policies))
    with pytest.raises(gpmigrate.InputError, match="two answers"):
        gpmigrate.tell(pd.concat([rows, rows[:1].assign(worth=0.0)]))
    gpmigrate.tell(rows[:10])
    with pytest.raises(gpmigrate.CalculatorError, match="has changed"):
        gpmigrate.tell(rows.assign(worth=rows.worth * 1.01))
    assert gpmigrate.status().calls["total"] == 10

    odd = pd.concat([rows, toy.labelled(60), rows[:1].assign(start=99)], ignore_index=True).astype({"worth": object})
    odd.loc[len(rows) - 1, "worth"] = "#ERROR"
    odd = odd.drop_duplicates(["kind", "start", "years"])
    told = gpmigrate.tell(odd)
    assert (told.rejected, told.refused, told.waiting) == (1, len(odd) - len(rows), 0)
    assert told.rows == told.new + told.repeated + told.rejected + told.blank + told.refused
    assert gpmigrate.fit().rejected == 1
    gpmigrate.tell(rows[-1:])
    assert gpmigrate.status().rejected == 0


def test_a_budget_holds_across_nights():
    toy, priced = Toy(".", **ANNUITY).as_batch(), []
    _, status = nights_until(lambda: gpmigrate.migrate(budget=700), lambda p: priced.append(len(p)) or toy.truth(p))
    assert len(priced) > 1
    assert np.sum(priced) == status.calls["total"] == 700


def test_ask_needs_a_batch_calculator(cli, savings):
    outcome = cli("ask", "--out", "out.csv")
    assert (outcome.code, "batch = true" in outcome.err, Path("out.csv").exists()) == (2, True, False)
