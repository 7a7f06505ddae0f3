"""The benchmark's protocol, its outputs, and tuning."""

import json
import math
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold
from toys import ANNUITY, Toy

import gpmigrate
from gpmigrate.surrogates.models.rf import RandomForest
from gpmigrate.tuning import scores, search


def table(rows=120):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"a": rng.normal(size=rows), "b": rng.integers(30, size=rows), "kind": rng.choice([*"xyz"], rows)}
    )
    return frame.assign(y=np.sin(frame.a) + frame.b / 10 + (frame.kind == "x") + 0.05 * rng.normal(size=rows))


@pytest.fixture
def fits(monkeypatch):
    """Every job that is fitted, with the bytes of the model that came of it."""
    seen, create = [], scores.create

    def recording(job):
        made = []
        monkeypatch.setattr(scores, "create", lambda *arguments: made.append(create(*arguments)) or made[0])
        result = fit_and_measure(job)
        seen.append((job, {name: tensor.detach().numpy().tobytes() for name, tensor in made[0].save()[1].items()}))
        return result

    fit_and_measure = scores.fit_and_measure
    monkeypatch.setattr(scores, "fit_and_measure", recording)
    return seen


def test_the_command_prints_a_table_and_json_and_writes_parquet_and_a_page(cli):
    table().rename(columns={"y": "<b>y"}).assign(policy_id=range(120)).to_csv("rows.csv", index=False)
    command = ["benchmark", "rows.csv", "--target", "<b>y", "--models", "gp,rf", "--folds", 2, "--trials", 3]
    printed = cli(*command)
    assert printed.code == 0
    assert "max error" in printed.out
    assert "policy_id is left out" in printed.err
    results = pd.DataFrame(json.loads(cli(*command, "--json").out)["results"])
    assert sorted(zip(results.model, results.fold, strict=True)) == [("gp", 1), ("gp", 2), ("rf", 1), ("rf", 2)]
    assert (results[["mse", "mae", "max_abs_error", "fit_seconds", "coverage"]] > 0).all(axis=None)
    assert (results.mse < table().y.var() / 5).all()
    assert pd.read_parquet("gpmigrate-benchmark/results.parquet").nll.tolist() == results.nll.tolist()
    page = Path("gpmigrate-benchmark/benchmark.html").read_text(encoding="utf-8")
    assert all(part in page for part in ("Optimisation history", "importance for rf", "Residuals", '"type":"box"'))
    assert "<b>y" not in page.split("<body>")[-1]


def test_the_scores_are_those_of_the_thesiss_folds_and_a_true_gaussian_likelihood(monkeypatch):
    monkeypatch.setattr(RandomForest, "predict", lambda _, levels: np.zeros((len(levels), 1)))
    monkeypatch.setattr(RandomForest, "variance", lambda _, levels: np.full((len(levels), 1), 4.0))
    results = gpmigrate.benchmark(table(), target="y", models="rf", hp={"trees": 2}).results
    for result, (_, test) in zip(results, KFold(5, shuffle=True, random_state=73).split(table()), strict=True):
        y = table().y[test]
        assert (result.mse, result.mae, result.max_abs_error) == pytest.approx(
            ((y**2).mean(), y.abs().mean(), y.abs().max())
        )
        assert result.nll == pytest.approx((y**2).mean() / 8 + math.log(8 * math.pi) / 2)
        assert result.coverage == (y.abs() <= 3.92).mean()


@pytest.mark.parametrize(
    ("model", "hp"), [("vdkl", {"steps": 30, "inducing": 9, "width": 8}), ("xgb", {"rounds": 9}), ("gp", {})]
)
def test_nothing_that_is_fitted_or_tuned_depends_on_the_outer_test_fold(fits, model, hp):
    """Scalers, early stopping and the search would each carry wild test rows into some model's bytes."""
    wild, test = table(), next(KFold(5, shuffle=True, random_state=73).split(table()))[1]
    wild.loc[test, ["a", "b", "y"]] *= -1000
    wild.loc[test, "kind"] = "new"
    options = {"target": "y", "models": model, "hp": hp, "folds": 1, "trials": 2}
    usual, changed = (
        gpmigrate.benchmark(rows, out=out, **options).results[0] for out, rows in (("a", table()), ("b", wild))
    )
    assert len(fits) == 2 * (3 * 4 + 1)
    assert [weights for _, weights in fits[:13]] == [weights for _, weights in fits[13:]]
    assert (usual.history, usual.hyperparameters) == (changed.history, changed.hyperparameters)
    assert changed.mse > 1000 * usual.mse


def test_an_interrupted_benchmark_resumes_and_fits_nothing_twice(fits):
    def interrupt(progress):
        if progress.done == 11:
            raise KeyboardInterrupt

    options = {"target": "y", "models": "rf", "folds": 1, "trials": 3, "hp": {"trees": 5}}
    whole = gpmigrate.benchmark(table(), out="whole", **options).results[0]
    count = len(fits)
    with pytest.raises(KeyboardInterrupt):
        gpmigrate.benchmark(table(), on_progress=interrupt, **options)
    resumed = gpmigrate.benchmark(table(), **options).results[0]
    assert len(fits) == 2 * count
    assert (resumed.mse, resumed.history) == (whole.mse, whole.history)


def test_no_score_outlives_the_code_that_made_it(fits, monkeypatch):
    monkeypatch.setattr(scores, "_PACKAGE", Path.cwd())
    monkeypatch.setattr(scores, "code_sha256", scores.code_sha256.__wrapped__)
    for source, count in (("old", 1), ("old", 1), ("new", 2)):
        Path("model.py").write_text(source)
        gpmigrate.benchmark(table(), target="y", models="rf", folds=1, hp={"trees": 5})
        assert len(fits) == count


def test_a_benchmark_asks_an_edited_calculator_again():
    toy = Toy(".", **ANNUITY)
    for worth in (1.0, 2.0):
        toy.rewrite(f'return pd.DataFrame({{"worth": {worth} + 0 * p.start}})')
        result = gpmigrate.benchmark(toy.path, models="rf", size=40, folds=1, hp={"trees": 5}).results[0]
        assert {truth for truth, _ in result.residuals} == {worth}


def test_a_failing_model_is_a_row_that_says_why(cli, monkeypatch):
    def fail(*_, **__):
        raise MemoryError("no room for the trees")

    monkeypatch.setattr(RandomForest, "fit", fail)
    table().to_parquet("rows.parquet")
    outcome = cli("benchmark", "rows.parquet", "--target", "y", "--models", "rf,gp", "--folds", 2, "--trials", 1)
    assert outcome.code == 0
    assert "rf     failed: MemoryError: no room for the trees" in outcome.out


def test_large_data_gets_one_inner_split_and_hyperband(fits, monkeypatch):
    monkeypatch.setattr(search, "LARGE", 100)
    result = gpmigrate.benchmark(table(600), target="y", models="rf", folds=1, trials=12, hp={"trees": 5}).results[0]
    assert {len(job.train.levels) for job, _ in fits} == {40, 120, 360, 480}
    assert None in result.history
    assert sum(len(job.train.levels) == 360 for job, _ in fits) < 13


def test_openml_sets_load_by_name_and_the_preset_can_be_narrowed(monkeypatch):
    asked = []

    def stand_in(data_id, as_frame):
        asked.append(data_id)
        return SimpleNamespace(frame=table().astype({"kind": "category"}), target_names=["y"])

    monkeypatch.setattr("sklearn.datasets.fetch_openml", stand_in)
    found = gpmigrate.benchmark(preset="thesis", models="rf", trials=0, size=60, folds=1, hp={"trees": 5})
    assert asked == [287, 216, 42225, 44027]
    assert list(found.summary().dataset.unique()) == ["k2204", "wine", "elevators", "diamonds", "year", "r1_08"]
    assert not any(result.error for result in found.results)


def test_inside_the_loop_error_falls_with_calls_and_a_repeat_buys_nothing():
    toy = Toy(".", **ANNUITY)
    found = gpmigrate.benchmark(models=["auto", "rf"], loop=300, size=400)
    paid, last = len(toy.asked()), {result.model: result for result in found.results}
    assert paid == 400 + 2 * 300
    assert last["auto"].max_abs_error < last["rf"].max_abs_error / 100
    forest = [result for result in found.rounds if result.model == "rf"]
    assert forest[0].calls < forest[-1].calls == 300
    assert forest[0].mse > forest[-1].mse
    assert gpmigrate.benchmark(models=["auto", "rf"], loop=300, size=400).rounds == found.rounds
    assert len(toy.asked()) == paid


def test_tuned_settings_are_shown_and_kept_through_later_rounds(cli):
    toy = Toy(".", **ANNUITY)
    assert cli("fit", "--model", "xgb", "--tune", 2, "--hp", "rounds=3", "--hp", "colsample_bytree=1").code == 0
    tuned = gpmigrate.status().hyperparameters
    assert (tuned["rounds"], tuned["colsample_bytree"]) == (3, 1)
    assert len(list(Path("gpmigrate-run/trials").iterdir())) == 3 * 4
    assert gpmigrate.refine(len(toy.asked()) + 30).hyperparameters == tuned


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["rows.csv"], "needs --target"),
        (["rows.csv", "--target", "why"], "no column 'why'"),
        (["rows.csv", "--target", "y", "--loop", 9], "need a tariff"),
        (["rows.csv", "--target", "y", "--size", 5], "5 usable rows"),
        (["--models", "vdlk"], "Did you mean 'vdkl'"),
        (["--target", "bvp"], "no output 'bvp'"),
        (["--folds", 0], "number of folds 0"),
        (["--models", "rf", "--hp", "lr=1"], "None of these models"),
        (["--time-limit", 0], "time limit"),
    ],
)
def test_a_mistake_is_named(cli, arguments, message):
    table().to_csv("rows.csv", index=False)
    outcome = cli("benchmark", *arguments)
    assert outcome.code == 2
    assert message in outcome.err
