import json
import math
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from toys import ANNUITY, SAVINGS, Toy

import gpmigrate
from gpmigrate.arrays import distinct, without
from gpmigrate.certification.bounds import draws_of, risk_of
from gpmigrate.certification.domain import DomainCertifier
from gpmigrate.run import Run
from gpmigrate.tariff import parse_tariff


def planted(policy):
    return ANNUITY["body"].replace(
        "+ 0.1", f"+ 1e-3 * ((p.kind == 'a') & (p.start == {policy[0]}) & (p.years == {policy[1]})) + 0.1"
    )


@pytest.mark.parametrize("policy", [(11, 13), (0, 25), (24, 2)])
def test_a_planted_wrong_policy_is_never_certified_unless_the_model_matches_it(cli, policy):
    toy = Toy(".", **ANNUITY | {"body": planted(policy)})
    cli("migrate", "--budget", 5_000)
    outcome = cli("certify", "--json")
    certificate = json.loads(outcome.out)
    everything = pd.DataFrame(toy.tariff.domain.native(toy.tariff.domain.enumerate()))
    truth = toy.truth(everything).worth
    errors = gpmigrate.predict(everything).worth_predicted - truth
    misses = int((errors.abs() > 1e-6 * truth).sum())
    assert (certificate["scope"], certificate["checked"]) == ("exhaustive", len(everything))
    assert certificate["outputs"]["worth"]["violations"] == misses
    assert certificate["outputs"]["worth"]["max_abs_error"] == pytest.approx(errors.abs().max())
    assert (certificate["verdict"], outcome.code) == (("failed", 1) if misses else ("certified", 0))
    assert misses <= 1, "one odd answer must not spoil the rest of the model"


def test_certify_finds_a_wrong_policy_that_learning_never_met(cli):
    toy = Toy(".", **ANNUITY)
    gpmigrate.migrate(budget=400)
    policy = next((12, years) for years in range(5, 25) if f"a,12,{years}" not in toy.asked())
    toy.rewrite(planted(policy))
    certificate = gpmigrate.certify()
    errors = certificate.outputs["worth"]
    assert (certificate.verdict, certificate.failed, errors.unseen.violations) == ("failed", 1, 1)
    assert errors.worst[0].policy == {"kind": "a", "start": 12, "years": policy[1]}
    assert errors.worst[0].error == pytest.approx(-1e-3, rel=0.01)
    assert errors.unseen.checked == certificate.checked - certificate.calls["learning"]


def test_draw_counts_are_the_least_that_spend_no_more_than_their_risk():
    assert [draws_of(k) for k in (1, 2, 3)] == [3_688, 4_380, 5_073]
    assert sum(map(risk_of, range(1, 200))) <= 0.05
    for k in range(1, 30):
        assert 0.999 ** draws_of(k) <= 0.05 / 2**k < 0.999 ** (draws_of(k) - 1)


class Simulation:
    """The real certifier on an in-memory run. Each refit mends the misses seen, and breaks as many others."""

    TARIFF = parse_tariff("[inputs]\nx = { min = 0, max = 999999 }\n[outputs]\ny = { abs = 0.5 }")
    in_few_rounds = False

    def __init__(self, seed, monkeypatch):
        self.rng, self.known, self.draws = np.random.default_rng([seed, 7]), np.zeros((0, 1), dtype=np.int64), []
        calculator = SimpleNamespace(id=0)
        ledger = SimpleNamespace(
            evidence=lambda: (self.known, np.zeros((len(self.known), 1))),
            guides=lambda: (self.known[:0], None),
            turn=lambda: 0,
            sources=SimpleNamespace(present=lambda: calculator, of_present_lineage=lambda: [calculator]),
            rejections=lambda: SimpleNamespace(levels=[]),
        )
        self.run = SimpleNamespace(
            tariff=self.TARIFF,
            ledger=ledger,
            setup=SimpleNamespace(seed=seed),
            path=Path("nowhere"),
            write=lambda *_, **__: None,
        )
        self.certifier = DomainCertifier(self.run, self, self)
        monkeypatch.setattr(self.certifier.attempts, "issue", self.issue)
        monkeypatch.setattr(self.certifier, "judge", lambda: SimpleNamespace(objection=lambda **_: None))
        monkeypatch.setattr("gpmigrate.certification.domain.write_evidence", lambda *_: None)
        self.trained = np.zeros((1, 1), dtype=np.int64)

    def refit(self):
        self.sha256, self.wrong = str(self.rng.random()), np.zeros(1_000_000, dtype=bool)
        self.wrong[self.hunt(1_100)] = True

    def hunt(self, count):
        return without(self.rng.integers(1_000_000, size=(2 * count, 1)), self.known)[:count]

    def blind_hunt(self, count):
        """The worst case: a hunt that finds nothing, so that only the draw protects."""
        found = self.hunt(2 * count)
        return found[~self.wrong[found[:, 0]]][:count]

    def predict(self, levels):
        return self.wrong[levels] * 1.0

    def buy(self, levels, purpose):
        self.known = distinct(np.vstack([self.known, levels]))
        return np.zeros((len(levels), 1))

    def close(self):
        pass

    def issue(self, attempt, tally, *, passed, sample, **_):
        attempt.outcome = "certified" if passed else "failed"
        self.draws.append(sample.draws)
        return passed


def test_a_model_with_0_11_percent_wrong_is_certified_in_at_most_5_percent_of_runs(monkeypatch):
    runs, certified = 300, 0
    for seed in range(runs):
        simulation = Simulation(seed, monkeypatch)
        for _ in range(4):
            simulation.refit()
            if simulation.certifier.attempt("sampled", simulation.blind_hunt, end_early=False):
                certified += 1
                break
        assert simulation.draws == [3_688, 4_380, 5_073, 5_766][: len(simulation.draws)]
    assert 0 < certified <= 0.05 * runs
    assert sum(math.pow(1 - 0.0011, draws_of(k)) for k in range(1, 200)) < 0.05


def test_a_sampled_certificate_claims_no_maximum_and_binds_its_evidence(cli, savings):
    outcome = cli("certify", "--json")
    certificate = json.loads(outcome.out)
    assert (outcome.code, certificate["verdict"], certificate["scope"]) == (0, "certified", "sampled")
    assert (certificate["sample"]["draws"], certificate["sample"]["hunt"]) == (3_688, 1_000)
    assert len(savings.asked_once()) == 497 + 3_688 + 1_000 == certificate["checked"]
    assert certificate["calls"]["learning"] == 497
    assert "95% confidence, at most 0.1%" in certificate["statement"]
    assert "max" not in cli("certify").out
    run = Run(Path("gpmigrate-run"))
    assert certificate["hashes"]["model"] == run.require_model().sha256
    assert certificate["hashes"]["answers"] == run.ledger.sha256()
    assert json.loads((run.path / certificate["file"]).read_text()) == certificate


def test_repeating_certify_draws_nothing_and_a_refit_makes_it_stale():
    toy = Toy(".", **SAVINGS)
    gpmigrate.migrate(budget=40)
    failed = gpmigrate.certify()
    calls = len(toy.asked())
    assert (failed.verdict, failed.sample.attempt) == ("failed", 1)
    assert gpmigrate.certify() == failed
    assert len(toy.asked()) == calls

    status = gpmigrate.refine(calls)
    assert (status.certificate_state, status.certificate, status.calls["learning"]) == (
        "stale",
        None,
        len(set(toy.asked())),
    )
    second = gpmigrate.certify()
    assert (second.verdict, second.sample.attempt, second.sample.draws) == ("certified", 2, 4_380)
    assert second.sample.seed != failed.sample.seed
    assert [attempt["outcome"] for attempt in second.attempts] == ["failed", "certified"]


def test_a_refit_makes_a_passed_certificate_stale(savings):
    assert gpmigrate.certify(savings.labelled(50)).certified
    assert gpmigrate.status().certified_portfolios
    status = gpmigrate.refine(600)
    assert (status.certificate_state, status.certified_portfolios) == ("stale", [])


def test_an_interrupted_attempt_resumes_its_draw(savings):
    def interrupt(progress):
        if progress.done > 2_500:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        gpmigrate.certify(on_progress=interrupt)
    assert gpmigrate.status().attempts[0]["draws"] == 3_688
    certificate = gpmigrate.certify(budget=1 + 5_185 - len(set(savings.asked())))
    assert (certificate.sample.attempt, len(certificate.attempts), len(savings.asked_once())) == (1, 1, 5_185)


def test_a_budget_too_small_for_a_certificate_buys_nothing(cli, savings):
    savings.labelled(50).drop(columns="premium").to_csv("bare.csv", index=False)
    for arguments in (["--budget", 4_000], ["--budget", 10, "--portfolio", "bare.csv"]):
        outcome = cli("certify", *arguments)
        assert outcome.code == 1
        assert "Raise --budget" in outcome.err
    assert len(savings.asked()) == 500


def test_a_later_answer_that_the_model_misses_revokes_its_certificate():
    Toy(".", **SAVINGS | {"body": SAVINGS["body"].replace("+ 12", "+ 12 + (p.amount == 77777.77)")})
    assert gpmigrate.migrate(budget=7_000).certified
    odd = pd.DataFrame({"sex": ["male"], "age": [30], "term": [9], "amount": [77777.77]})
    assert not gpmigrate.certify(odd).certified
    assert "amount 77777.77" in gpmigrate.status().reason
    assert (gpmigrate.status().certified, gpmigrate.verify().certified) == (False, False)
    certificate = gpmigrate.certify()
    assert (certificate.verdict, certificate.failed) == ("failed", 1)
    assert gpmigrate.status().attempts[-3]["outcome"] == "refuted"


def test_a_smaller_share_buys_the_larger_sample_once(cli, savings):
    assert gpmigrate.certify().sample.share == 0.001
    outcome = cli("certify", "--share", 0.0001, "--json")
    certificate = json.loads(outcome.out)
    draws = certificate["sample"]["draws"]
    assert (outcome.code, certificate["scope"], certificate["sample"]["attempt"]) == (0, "sampled", 2)
    assert 0.9999**draws <= 0.05 / 4 < 0.9999 ** (draws - 1)
    assert "at most 0.01% of the domain" in certificate["statement"]
    calls = len(savings.asked())
    assert calls > draws
    assert gpmigrate.certify(share=0.0005).file == gpmigrate.certify().file == certificate["file"]
    assert (len(savings.asked()), gpmigrate.verify().certified) == (calls, True)
    for arguments in (["--share", 0], ["--share", 0.5], ["--share", 0.0001, "--portfolio", "p.csv"]):
        assert cli("certify", *arguments).code == 2


def test_a_portfolio_adds_up_and_a_refused_row_prevents_a_pass(savings, monkeypatch):
    monkeypatch.setattr("gpmigrate.files.reading.BATCH_ROWS", 7)
    rows = savings.labelled(40)
    assert gpmigrate.certify(rows).certified
    rows.loc[30, "age"] = 17
    rows.loc[31, "premium"] = np.nan
    assert not gpmigrate.certify(rows).certified
    rows.loc[[3, 20], "premium"] += [1.0, -5.0]
    certificate = gpmigrate.certify(rows)
    counts, errors = certificate.portfolio, certificate.outputs["premium"]
    assert (counts.read, counts.passed, counts.failed, counts.refused) == (40, 36, 2, 2)
    assert [worst.row for worst in errors.worst[:2]] == [21, 4]
    assert errors.error_sum == pytest.approx(4.0, abs=0.15)
    assert len(savings.asked()) == 500
    assert not gpmigrate.status().certified


def test_a_portfolio_without_outputs_asks_once_for_each_policy(savings):
    rows = savings.labelled(30).drop(columns="premium").drop_duplicates()
    before = set(savings.asked())
    certificate = gpmigrate.certify(pd.concat([rows, rows]))
    assert (certificate.verdict, certificate.checked) == ("certified", 2 * len(rows))
    assert certificate.portfolio.truth == {"premium": "calculator"}
    assert set(savings.asked_once()) == before | set(rows.to_csv(index=False, header=False).splitlines()) != before


def test_an_empty_portfolio_certifies_nothing(savings):
    with pytest.raises(gpmigrate.InputError, match="no contracts"):
        gpmigrate.certify(savings.labelled(10)[:0])
    assert (gpmigrate.status().certified, gpmigrate.status().portfolios) == (False, [])
