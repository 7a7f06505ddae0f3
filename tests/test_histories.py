"""Random histories of a run. The test keeps its own record of what is known, and holds every command to it."""

import hashlib
import json
import multiprocessing
import os
import shutil
import sys
from collections import Counter
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

import gpmigrate
from gpmigrate.api.status import standing

RUN = Path("gpmigrate-run")
ODD = (33, 10, 777)  # the one policy with a surcharge, which no sample is likely to meet
SMALL, LARGE = "min = 776, max = 777", "min = 501, max = 1000"
TARIFF = """
[calculator]
{calculator}
[inputs]
age = {{ min = 20, max = 39 }}
term = {{ min = 5, max = 14 }}
units = {{ {units} }}
[outputs]
premium = {{ abs = 0.02 }}
"""
PROGRAM = """
import hashlib, os, sys
if os.path.exists("outage"):
    sys.exit("the host is down")
version = hashlib.sha256(open("legacy.py", "rb").read()).hexdigest()
print("premium")
with open("answers.log", "a") as log:
    for line in sys.stdin.readlines()[1:]:
        age, term, units = policy = tuple(map(int, line.split(",")))
        premium = {fee} + 3 * age + 7 * term + units + 50 * (policy == {odd}) + 500 * os.path.exists("drift")
        print(premium)
        print(version, {fee}, *policy, premium, file=log)
# edition {edition}
"""
INPUTS = ["age", "term", "units"]
POLICIES = st.sampled_from([ODD, (21, 6, 776), (38, 13, 777)])
ACTIONS = {
    "fit": partial(gpmigrate.fit, hp={"families": "ratio"}),
    "refine": lambda **options: gpmigrate.refine(gpmigrate.status().calls["total"] + 6_500, **options),
    "certify": gpmigrate.certify,
    "portfolio": lambda **options: gpmigrate.certify(frame([ODD, (21, 6, 776), (25, 9, 777)]), **options),
}


def frame(policies):
    return pd.DataFrame(policies, columns=INPUTS)


def until_killed(folder, action, events):
    os.chdir(folder)
    seen = count(1)
    with suppress(gpmigrate.GpmigrateError):
        ACTIONS[action](on_progress=lambda _: next(seen) == events and os._exit(9))


class History(RuleBasedStateMachine):
    def __init__(self, start, tally):
        super().__init__()
        self.tally, self.fee, self.edition, self.portfolios, self.was_certified = tally, 100, 0, {}, True
        self.odd = ODD if LARGE in (start / "tariff.toml").read_text() else None
        tally["histories"] += 1
        os.chdir(shutil.copytree(start, start.with_name(f"history-{tally['histories']}")))

    def truth(self, policy):
        age, term, units = policy
        return self.fee + 3 * age + 7 * term + units + 50 * (policy == self.odd)

    def hold_to_the_record(self, certificate):
        """For a certificate about the domain that some command has called passed."""
        known = [*self.answers().items(), *(row for row in self.portfolios.values() if row)]
        predicted = gpmigrate.predict(frame([policy for policy, _ in known])).premium_predicted
        assert (predicted - [value for _, value in known]).abs().max() <= 0.02
        evidence = pd.read_parquet(RUN / certificate.file.replace("json", "parquet")).to_numpy()
        first = [20, 5, 501 if self.odd else 776]
        rows = set(
            zip(map(tuple, (evidence[:, :3] + first).astype(int).tolist()), evidence[:, 3].tolist(), strict=True)
        )
        assert rows <= self.evidence(certificate)

    @rule(action=st.sampled_from(sorted(ACTIONS)))
    def command(self, action):
        with suppress(gpmigrate.CalculatorError, gpmigrate.WaitingError):
            outcome = ACTIONS[action]()
            if outcome.certified and action != "portfolio":
                self.hold_to_the_record(getattr(outcome, "certificate", outcome))

    @rule(action=st.sampled_from(sorted(ACTIONS)), events=st.integers(1, 4))
    def kill(self, action, events):
        context = multiprocessing.get_context("forkserver")  # so that a start does not wait for torch
        context.set_forkserver_preload(["gpmigrate.learning.loop", "gpmigrate.surrogates.auto.model", __name__])
        process = context.Process(target=until_killed, args=(Path.cwd(), action, events))
        process.start()
        process.join()
        assert process.exitcode in (0, 9)
        self.tally["kills"] += process.exitcode == 9

    @rule(policy=POLICIES, error=st.sampled_from([0, 0, 9]))
    def portfolio_with_values(self, policy, error):
        row = policy, self.truth(policy) + error
        self.portfolios[gpmigrate.certify(frame([policy]).assign(premium=row[1])).portfolio.sha256] = row

    @rule()
    def withdraw(self):
        for portfolio in gpmigrate.status().portfolios:
            if self.portfolios.get(portfolio.sha256):
                gpmigrate.withdraw(portfolio.number, "a wrong extract")
                self.portfolios[portfolio.sha256] = None

    @invariant()
    def no_command_says_more_than_is_known(self):
        status, verified = gpmigrate.status(), gpmigrate.verify()
        assert standing().certified == status.certified
        passed = [c["file"] for c in verified.certificates if c["verdict"] == "certified" and c["scope"] != "portfolio"]
        assert verified.verified or "seal.json" in verified.faults[0] or "no certificate" in verified.faults[0]
        assert not verified.verified or bool(passed) == status.certified
        if status.certified:
            self.hold_to_the_record(status.certificate)
        self.tally["lost" if self.was_certified else "regained"] += status.certified != self.was_certified
        self.was_certified = status.certified


class LiveHistory(History):
    calculator = f"command = {json.dumps([sys.executable, '-S', 'legacy.py'])}\nretries = 0"

    @staticmethod
    def log():
        for line in Path("answers.log").read_text().splitlines():
            version, fee, *policy, premium = line.split()
            yield version, int(fee), tuple(map(int, policy)), float(premium)

    @property
    def version(self):
        return hashlib.sha256(Path("legacy.py").read_bytes()).hexdigest()

    def answers(self):
        present = self.version
        return {policy: premium for version, _, policy, premium in self.log() if version == present}

    def evidence(self, certificate):
        is_declared, present = any("declared unchanged" in text for text in certificate.declarations), self.version
        assert is_declared or certificate.hashes["calculator_files"]["legacy.py"] == present
        return {(p, y) for version, fee, p, y in self.log() if version == present or (is_declared and fee == self.fee)}

    @rule(fee=st.sampled_from([100, 124]), edition=st.integers(0, 1))
    def edit(self, fee, edition):
        self.fee = fee
        Path("legacy.py").write_text(PROGRAM.format(fee=fee, odd=self.odd, edition=edition))

    @rule()
    def declare_unchanged(self):
        with suppress(gpmigrate.CalculatorError, gpmigrate.InputError):
            gpmigrate.unchanged("only a comment")

    @rule(fault=st.sampled_from(["outage", "drift"]), action=st.sampled_from(["refine", "certify", "portfolio"]))
    def fail(self, fault, action):
        if fault == "drift" and not self.answers():
            return  # the drift would be all that is known of this calculator
        Path(fault).touch()
        self.command(action)
        Path(fault).unlink()


class BatchHistory(History):
    calculator = "batch = true"

    def __init__(self, start, tally):
        super().__init__(start, tally)
        self.told = {tuple(policy): premium for *policy, premium in json.loads(Path("told.json").read_text())}

    def answers(self):
        return self.told

    def evidence(self, _):
        return set(self.told.items())

    def hand_in(self, answers, **options):
        with suppress(gpmigrate.CalculatorError):
            if gpmigrate.tell(frame(list(answers)).assign(premium=list(answers.values())), **options).refused:
                return
        self.told |= answers

    @rule(error=st.sampled_from([0, 0, 0, 9]))
    def tell(self, error):
        if policies := list(gpmigrate.ask().itertuples(index=False, name=None)):
            answers = {policy: self.truth(policy) for policy in policies}
            answers[policies[0]] += error
            if contradicting := {p: y for p, y in answers.items() if self.told.get(p, y) != y}:
                answers = contradicting  # a file that holds one would store no other answer
            self.hand_in(answers)

    @rule(place=st.integers(0, 1), error=st.sampled_from([0, 9]), correct=st.sampled_from([None, "a typing error"]))
    def tell_again(self, place, error, correct):
        policy = list(self.told)[-place]
        self.hand_in({policy: self.truth(policy) + error}, correct=correct)


def certified_start(kind, units, folder):
    folder.mkdir()
    os.chdir(folder)
    odd, told = ODD if units == LARGE else None, []
    Path("tariff.toml").write_text(TARIFF.format(calculator=kind.calculator, units=units))
    Path("legacy.py").write_text(PROGRAM.format(fee=100, odd=odd, edition=0))
    for _ in range(6):
        with suppress(gpmigrate.WaitingError):
            ACTIONS["fit"]()
            assert gpmigrate.refine(7_000).certified
            break
        rows = gpmigrate.ask().eval("premium = 100 + 3 * age + 7 * term + units")
        gpmigrate.tell(rows)
        told += rows.to_numpy().tolist()
    Path("told.json").write_text(json.dumps(told))
    return folder


@pytest.mark.parametrize(("kind", "units"), [(LiveHistory, SMALL), (LiveHistory, LARGE), (BatchHistory, LARGE)])
def test_no_history_leaves_a_model_certified_against_what_is_known(kind, units, tmp_path):
    start, tally = certified_start(kind, units, tmp_path / "start"), Counter()
    length = {"max_examples": int(os.environ.get("GPMIGRATE_HISTORIES", 5)), "stateful_step_count": 12}
    chosen = settings(**length, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    run_state_machine_as_test(lambda: kind(start, tally), settings=chosen)
    assert tally["lost"]
