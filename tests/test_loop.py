import json
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock
from toys import ANNUITY, SAVINGS, Toy, worst_excess

import gpmigrate
from gpmigrate.api.refine import ACQUISITIONS
from gpmigrate.run import Run
from gpmigrate.tariff import load_tariff
from gpmigrate.tariff.regions import weak_region


def model_hash(run):
    return Run(Path(run)).require_model().sha256


@pytest.mark.parametrize("budget", [12, 150, 171, 260])
def test_the_budget_is_spent_on_learning_and_never_exceeded(cli, budget):
    toy = Toy(".", **ANNUITY)
    for _ in range(2):
        outcome = cli("migrate", "--budget", budget, "--json")
        assert outcome.code == 1
        assert json.loads(outcome.out)["calls"]["learning"] == len(toy.asked_once())
        assert len(toy.asked()) == budget


@pytest.mark.parametrize("acquisition", ACQUISITIONS)
def test_every_acquisition_certifies_and_pays_for_no_policy_twice(acquisition):
    toy = Toy(".", **ANNUITY)
    status = gpmigrate.migrate(budget=2_000, acquisition=acquisition)
    assert status.certified
    assert status.certificate.scope == "exhaustive"
    assert len(toy.asked_once()) == status.domain_size
    assert status.calls["learning"] + status.calls["verification"] == status.domain_size + status.calls["rechecks"]


def test_the_same_seed_gives_the_same_run_however_it_is_interrupted():
    whole, broken, other = (Toy(name, **SAVINGS) for name in ("whole", "broken", "other"))
    assert gpmigrate.migrate(whole.path, budget=7_000, run="a", seed=3).certificate.scope == "sampled"
    gpmigrate.fit(other.path, run="c", seed=4)

    events, stops = [0], 0

    def interrupt(progress):
        events[0] += 1
        if events[0] % 7 == 0:
            raise KeyboardInterrupt

    while not (Run.exists(Path("b")) and gpmigrate.status("b").certified):
        try:
            gpmigrate.migrate(broken.path, budget=7_000, run="b", seed=3, on_progress=interrupt)
        except KeyboardInterrupt:
            stops += 1
    assert stops > 3
    assert list(dict.fromkeys(broken.asked())) == whole.asked_once("a")
    assert model_hash("b") == model_hash("a")
    assert len(gpmigrate.status("b").attempts) == len(gpmigrate.status("a").attempts)
    assert other.asked()[:20] != whole.asked()[:20]


def test_a_certified_run_buys_nothing_more(cli):
    toy = Toy(".", **SAVINGS)
    assert cli("migrate", "--budget", 7_000).code == 0
    calls, model = len(toy.asked()), model_hash("gpmigrate-run")
    for command in ("fit", "refine --budget 9000", "certify", "certify --budget 0"):
        assert cli(*command.split()).code == 0
    assert (len(toy.asked()), model_hash("gpmigrate-run")) == (calls, model)


def test_fit_never_overwrites_a_run(cli, savings):
    before = {path.name: path.read_bytes() for path in Path("gpmigrate-run").iterdir()}
    outcome = cli("fit", "--seed", 9)
    assert outcome.code == 2
    assert "another seed" in outcome.err
    assert {path.name: path.read_bytes() for path in Path("gpmigrate-run").iterdir()} == before
    assert "already holds other files" in cli("fit", "--run", ".").err


def test_a_run_that_stops_short_says_how_far_it_is_and_where(cli):
    body = ANNUITY["body"].replace("+ 0.1", "+ np.sin(9.0 * p.start * p.years) * (p.kind == 'b') + 0.1")
    Toy(".", **ANNUITY | {"body": body})
    outcome = cli("migrate", "--budget", 300)
    assert outcome.code == 1
    assert "round 1: " in outcome.err
    assert "of 300 calls, worst error" in outcome.err
    assert "uncertified" in outcome.out
    assert "worth: worst error" in outcome.out
    assert "not within tolerance: kind b" in outcome.out
    assert "gpmigrate refine --budget" in outcome.out


def test_a_weak_region_is_told_in_the_tariffs_words():
    domain = load_tariff("k2204").domain
    levels = domain.enumerate()
    weak = (levels[:, 0] == 0) & (levels[:, 1] >= 72) & (levels[:, 2] < 3)
    assert weak_region(domain, levels, 5.0 * weak, levels) == "male, age 72 to 75, term under 4"
    assert weak_region(domain, levels, np.ones(len(levels)), levels) is None


def test_a_second_process_is_turned_away(cli, savings):
    with FileLock("gpmigrate-run/.lock"):
        outcome = cli("refine", "--budget", 900)
    assert outcome.code == 2
    assert "Another gpmigrate process" in outcome.err


@pytest.mark.parametrize(
    "pattern", ["model-formula-*", "model-????????????.*", "model.json", "tariff.toml", "ledger.sqlite", "run.json"]
)
def test_a_truncated_file_is_named(cli, savings, pattern):
    (path,) = Path("gpmigrate-run").glob(pattern)
    path.write_bytes(path.read_bytes()[:90])
    outcome = cli("certify")
    assert outcome.code == 2
    assert path.name in outcome.err


def test_a_lost_model_is_refitted_from_the_kept_answers(cli, savings):
    Path("gpmigrate-run/model.json").unlink()
    assert cli("refine", "--budget", 500).code == 1
    assert len(savings.asked()) == 500
    assert worst_excess(savings.labelled(500)) <= 1


def test_an_edited_tariff_file_is_pointed_out(cli, savings):
    savings.path.write_text(savings.path.read_text().replace("0.02", "0.01"))
    assert "keeps to its own copy" in cli("status").err


def test_the_run_folder_holds_no_pickle(savings):
    suffixes = {path.suffix for path in Path("gpmigrate-run").rglob("*.*")}
    assert suffixes - {""} == {".json", ".toml", ".sqlite", ".safetensors", ".html"}
