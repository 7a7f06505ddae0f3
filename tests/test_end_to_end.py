"""The main job, at full size."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pandas as pd
import pytest
from toys import EXAMPLES, worst_excess

import gpmigrate
from gpmigrate.calculators.python import PythonCalculator
from gpmigrate.run import Run

ROOT = Path(__file__).resolve().parents[1]
WITH_PROGRAMS = os.environ | {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}


def check_whole_domain(status, most_learning_calls):
    tariff = Run(Path(status.run)).tariff
    policies = pd.DataFrame(tariff.domain.native(tariff.domain.enumerate()))
    truth = PythonCalculator(tariff)(tariff.domain.enumerate())
    assert (status.certified, status.certificate.scope) == (True, "exhaustive")
    assert status.calls["learning"] <= most_learning_calls
    assert status.calls["total"] - status.calls["rechecks"] == len(policies)
    assert worst_excess(policies.assign(**dict(zip(tariff.outputs, truth.T, strict=True)))) <= 1


@pytest.mark.parametrize("seed", range(2))
def test_k2204_on_dav_1994_t(seed):
    check_whole_domain(gpmigrate.migrate("k2204", budget=10_000, seed=seed), 1_500)


@pytest.mark.parametrize("seed", range(2))
def test_k2204_on_dav_2008_t(shared, seed):
    parameters = {"table": shared / "data/mortality/dav2008t.csv"}
    check_whole_domain(gpmigrate.migrate("k2204", budget=10_000, seed=seed, parameters=parameters), 1_500)


def test_a_term_insurance_with_smoker_tables():
    # Four tables over 64 ages, against k2204's two over 85.
    status = gpmigrate.migrate(EXAMPLES / "term_life/tariff.toml", budget=10_000)
    check_whole_domain(status, 1_500 * (4 * 64) // (2 * 85))


def test_real_premiums_from_a_drafted_tariff(shared):
    rows = pd.read_csv(shared / "data/real/term_life.csv", sep=";").sample(frac=1, random_state=0)
    train, test = rows[:6_400], rows[6_400:]
    gpmigrate.init(data=train, outputs=["tba"])
    gpmigrate.fit(data=train)
    errors = (gpmigrate.predict(test).tba_predicted / test.tba - 1).abs().fillna(1)
    assert errors.median() <= 2e-5
    assert errors.quantile(0.99) <= 2e-4


def tutorial(part, kind):
    """The blocks of its first six steps, or of its last."""
    text = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8").split("## 7.")[part]
    return "".join(re.findall(rf"```{kind}\n(.*?)```", text, re.DOTALL))


def test_the_tutorials_portfolio_is_signed_off_as_it_is_written():
    shutil.copytree(EXAMPLES / "portfolio", "example")
    printed = run("sh", "-ec", tutorial(1, "sh"), cwd="example", env=WITH_PROGRAMS)
    assert [line for line in tutorial(1, "text").splitlines() if line not in printed] == []
    found = gpmigrate.verify(project="example/project.toml")
    assert [(v.subject, v.certified, v.passed, v.accepted) for v in found.verdicts] == [
        ("model", True, 59, 1),
        ("new calculator", True, 59, 1),
    ]
    assert 'class="verdict certified"' in Path("example/report.html").read_text(encoding="utf-8")


def test_the_tutorial_runs_as_it_is_written():
    shutil.copytree(EXAMPLES, "examples")
    printed = run("sh", "-ec", tutorial(0, "sh"), cwd="examples/command", env=WITH_PROGRAMS)
    assert all(line in printed for line in ("Certified (sampled)", "All 4 contracts", "premium 21.04", "Verified"))
    assert "only where sex is male, age <= 45 and age + term >= 46: too high" in printed
    assert [found.state for found in gpmigrate.status("examples/command/gpmigrate-run").comparisons] == [
        "failed",
        "certified",
    ]
    assert pd.read_excel("examples/command/reconciliation.xlsx", dtype=str, engine="openpyxl").Vertrag[0] == "000417"


def test_the_batch_example_certifies():
    shutil.copytree(EXAMPLES / "batch", "batch")
    assert "Certified (exhaustive)" in run("sh", "nights.sh", cwd="batch", env=WITH_PROGRAMS)


@pytest.mark.filterwarnings("ignore:Existing model")
def test_a_third_partys_calculator_is_certified():
    assert gpmigrate.migrate(EXAMPLES / "lifelib/tariff.toml", budget=10_000).certified


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_installed_outside_the_checkout_it_runs_the_three_commands(tmp_path, route):
    """Only this package is installed anew: its dependencies are borrowed from the running environment."""
    source, home = tmp_path / "source", tmp_path / "env"
    for name in ("gpmigrate", "tariffs"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    pip = [sys.executable, "-m", "pip"]
    if route == "wheel":
        run(*pip, "wheel", "--no-deps", "--wheel-dir", "dist", source)
        (target,) = Path("dist").glob("*.whl")
    else:
        git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Snapshot"]):
            run(*git, *step)
        target = f"git+{source.as_uri()}"
    venv.create(home)
    paths = sysconfig.get_paths("venv", vars={"base": str(home), "platbase": str(home)})
    python = shutil.which("python", path=paths["scripts"])
    run(*pip, "--python", python, "install", "--no-deps", target)
    Path(paths["purelib"], "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    shutil.rmtree(source)

    empty, environment = tmp_path / "empty", {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    empty.mkdir()
    options = {"cwd": empty, "env": environment}
    assert str(home) in run(python, "-c", "import gpmigrate; print(gpmigrate.__file__)", **options)
    program = shutil.which("gpmigrate", path=paths["scripts"])
    run(program, "fit", **options)
    run(program, "refine", "--budget", 10_000, **options)
    certificate = json.loads(run(program, "certify", "--json", **options))
    assert (certificate["verdict"], certificate["scope"], certificate["checked"]) == ("certified", "exhaustive", 6_570)
    run(program, "init", **options)
