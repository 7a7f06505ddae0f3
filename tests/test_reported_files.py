"""Files that once failed as their owners brought them. Each folder's expected.txt says what is right."""

import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

import gpmigrate
from gpmigrate.tariff import load_tariff


@pytest.fixture
def case(shared):
    def copy(name):
        for file in (shared / "faults/files" / name).iterdir():
            shutil.copyfile(file, file.name)

    return copy


@pytest.mark.parametrize(
    ("name", "reads"),
    [
        ("age_next_birthday", {"input.csv": [310, 320]}),
        ("month_end", {"input.csv": [420, 430]}),
        ("prophet_file", {"input.rpt": [310, 420]}),
        ("serial_dates", {"input.xlsx": [400]}),
        ("several_sheets", {"input.xlsx --sheet north": [310], "input.xlsx --sheet south": [420]}),
    ],
)
def test_the_premiums_show_that_the_right_values_were_read(case, cli, name, reads):
    case(name)
    tariff = Path("tariff.toml")
    tariff.write_text(tariff.read_text().replace('"nearest"', '"nearest", month_end = true'))
    assert cli("fit").code == 0
    for arguments, premiums in reads.items():
        assert cli("predict", *arguments.split(), "--out", "out.csv").code == 0
        assert pd.read_csv("out.csv").premium_predicted.tolist() == premiums


@pytest.mark.parametrize(
    ("name", "output"),
    [("age_bands_dropped", "premium"), ("comma_in_heading", "$50,000"), ("whole_table_not_kept", "premium")],
)
def test_a_drafted_table_comes_back_whole(case, cli, name, output):
    case(name)
    assert cli("init", "draft.toml", "--from", "input.csv", "--outputs", output).code == 0
    draft, right = load_tariff("draft.toml"), load_tariff("tariff.toml")
    assert (draft.domain.inputs, draft.domain.count) == (right.domain.inputs, len(pd.read_csv("input.csv")))
    assert cli("fit", "draft.toml", "--data", "input.csv").code == 0
    assert cli("certify", "--portfolio", "input.csv").code == 0


def test_a_whole_table_comes_back_without_its_constraint(case, cli):
    case("whole_table_not_kept")
    assert cli("fit", "--data", "input.csv").code == cli("certify", "--portfolio", "input.csv").code == 0


def test_one_slip_does_not_bend_the_model(case, cli):
    case("typo_bends_model")
    cli("fit", "--data", "input.csv")
    others = pd.read_csv("others.csv")
    assert ((gpmigrate.predict(others).premium_predicted - others.premium).abs().round(2) > 0.02).sum() <= 9
    assert gpmigrate.predict(pd.DataFrame({"age": [42], "months": [30]})).premium_predicted.item() == 9.82


def test_the_region_that_is_named_holds_the_misses_that_are_counted(case, cli):
    case("wrong_region")
    cli("fit", "--data", "input.csv")
    said, others = cli("certify", "--portfolio", "others.csv").out, pd.read_csv("others.csv")
    misses = others[(gpmigrate.predict(others).premium_predicted - others.premium).abs().round(2) > 0.02]
    assert f" {len(misses)} are out of tolerance" in said or f" {len(misses)} out of tolerance" in said
    for region in re.findall(r"\d+ out of tolerance \((.*)\)", said):
        for name, low, high in re.findall(r"(age|months) (\d+) to (\d+)", region) * ("largest" not in region):
            assert misses[name].between(int(low), int(high)).all()
