import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings
from hypothesis.internal.conjecture import providers
from toys import SAVINGS, Toy

import gpmigrate
from gpmigrate.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
# Hypothesis also draws the literals of whichever modules are loaded, so examples would depend on the order of tests.
providers._get_local_constants = lambda: providers._local_constants

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True, scope="module")
def _calculators_start_quickly(request):
    """Except in the tests of the process itself, and in commands that run in a process of their own."""
    with pytest.MonkeyPatch.context() as patch:
        if sys.platform == "linux" and request.module.__name__ not in ("test_calculator_process", "test_calculators"):
            from forked import ForkedTree

            patch.setattr("gpmigrate.calculators.python.Tree", ForkedTree)
        yield


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs other people's data in ../shared")
    return SHARED


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def cli(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["gpmigrate", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return Outcome(stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def _savings_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("savings")
    Toy(folder, **SAVINGS)
    assert gpmigrate.migrate(folder / "tariff.toml", budget=500, run=folder / "gpmigrate-run").certificate is None
    return folder


@pytest.fixture
def savings(_savings_folder, tmp_path):
    """A well-fitted, uncertified run in the working folder, on a domain too large to list."""
    shutil.copytree(_savings_folder, tmp_path, dirs_exist_ok=True)
    return Toy.at(tmp_path)


@pytest.fixture
def edit_heuristics(monkeypatch):
    """What a later release might do to the way in which a search reads a tariff."""

    def edit():
        for module in ("gpmigrate.tariff.axes", "gpmigrate.surrogates.families.ratio.frame"):
            monkeypatch.setattr(f"{module}.is_frequency", lambda spec: False)
            monkeypatch.setattr(f"{module}.is_amount", lambda spec: False)
        monkeypatch.setattr("gpmigrate.surrogates.families.ratio.constants.BAND_STARTS", (1, 2, 5))

    return edit
