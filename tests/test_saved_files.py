"""Workbooks, dates, words and broken rows, read against the built-in endowment's inputs."""

from datetime import date, datetime
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpmigrate
from gpmigrate.files.cells import Converter
from gpmigrate.files.dates import number_of
from gpmigrate.files.periods import count
from gpmigrate.files.policies import Policies
from gpmigrate.tariff import load_tariff, parse_tariff
from gpmigrate.tariff.columns import Period

KLV = load_tariff("klv")
HEADER = ["sex", "age", "term", "premium_term", "elapsed", "frequency", "sum_insured"]
ROWS = [["male", 30, 35, 35, 4, 12, 43000.0], ["female", 52, 10, 5, 7, 1, 121388.32]]


def read(source, tariff=KLV):
    """Each row's values, or else the reason for refusing it."""
    policies, rows = Policies(source, tariff, None, with_outputs=False), []
    for batch in policies:
        accepted = iter(batch.levels)
        rows += [
            policies.reasons[code] if code else list(tariff.domain.record(next(accepted)).values())
            for code in batch.reasons
        ]
    assert len(rows) == policies.rows_read
    return rows


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save("in.xlsx")
    return "in.xlsx"


def test_the_other_sample_portfolios_read_as_described(shared):
    assert [row[-1] for row in read(shared / "inputs/whole_thousands.csv")] == [50_000, 120_000]
    assert [row[1] for row in read(shared / "inputs/dates.csv")] == [48, 30]
    first, *refused, last = read(shared / "inputs/bad_rows.csv")
    assert first == last == ROWS[0]
    assert [reason.split()[0] for reason in refused] == ["age", "sex", "term", "breaks", "age"]


def test_german_words_for_sex_and_frequency_are_understood():
    Path("in.txt").write_text(
        f"Geschlecht;{';'.join(HEADER[1:])}\nMann;30;35;35;4;Monatlich;43000\nW;52;10;5;7;jährlich;121388,32", "cp1252"
    )
    assert read("in.txt") == ROWS


@pytest.mark.parametrize(
    "sheets",
    [
        {"a": [HEADER, *ROWS]},
        {
            "cover": [["Bestand"]],
            "none": [],
            "data": [["Stand 2027"], [], [None, *HEADER], [], *([None, *row] for row in ROWS)],
        },
        {"a": [HEADER, ["M", "30", 35, 35, 4, "monatlich", "43.000"], ROWS[1]]},
    ],
)
def test_a_workbook_reads_like_a_clean_file(sheets):
    assert read(workbook(**sheets)) == ROWS


def test_a_workbooks_uncalculated_formula_is_refused_and_two_sheets_are_not_guessed():
    assert read(workbook(a=[HEADER, [*ROWS[0][:-1], "=40000+3000"], ROWS[1]]))[0].endswith("never calculated")
    with pytest.raises(gpmigrate.InputError, match="sheets a and b"):
        read(workbook(a=[HEADER, *ROWS], b=[HEADER, *ROWS]))


def test_a_number_cell_is_never_read_as_thousands():
    tariff = parse_tariff("[inputs]\nx = { min = 0.0, max = 1e5, step = 0.001 }\n[outputs]\ny = { abs = 1 }")
    assert read(workbook(a=[["x"], [50.125], ["7,5"], ["1.500"]]), tariff) == [[50.125], [7.5], [1500]]
    assert read(workbook(a=[["x"], [50.125], ["7"]]), tariff) == [[50.125], [7]]


def test_a_written_workbook_keeps_text_as_text_and_numbers_as_numbers(savings):
    notes = ["=1+1", "{=A1}", "http://example.invalid", "007"]
    rows = savings.labelled(4).assign(**{"=note": notes, "id": 10**17 + 1, "start": datetime(2020, 1, 2)})
    gpmigrate.predict_file(rows, "out.xlsx")
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert [(cell.value, cell.data_type, cell.hyperlink) for cell in sheet["F"]] == [
        (n, "s", None) for n in ["=note", *notes]
    ]
    assert (sheet["G2"].value, sheet["H2"].value) == (str(10**17 + 1), datetime(2020, 1, 2))
    assert [cell.value for cell in sheet["I"]][1:] == gpmigrate.predict(rows).premium_predicted.tolist()


def test_negative_amounts_are_read_as_accountants_and_mainframes_write_them():
    cells = pa.chunked_array([["(1.234,50)", "7,25-", "-3", "100,-", "(-1)", "1-2"]])
    np.testing.assert_array_equal(Converter(None)(cells).values, [-1234.5, -7.25, -3, 100, np.nan, np.nan])


def dated(rule=""):
    years = f'years = {{ from = "born", to = 2015-04-01{rule} }}'
    return parse_tariff(f"[inputs]\nage = {{ min = 0, max = 99, {years} }}\n[outputs]\ny = {{ abs = 1 }}")


@pytest.mark.parametrize(
    "cells",
    [
        ["1966-11-02", "1985-03-25"],
        ["2.11.1966", "25.03.1985 00:00:00"],
        ["2-Nov-1966", "25 MAR 1985"],
        [19661102, 19850325],
        ["02/11/1966", "25/03/1985"],
        ["11/2/1966", "3/25/1985"],
        [date(1966, 11, 2), date(1985, 3, 25)],
        pd.to_datetime(["1966-11-02", "1985-03-25"]),
    ],
)
def test_dates_give_the_same_ages_in_every_notation(cells):
    assert read(pd.DataFrame({"Born": cells}), dated()) == [[48], [30]]
    assert read(workbook(a=[["born"], *zip(cells)]), dated()) == [[48], [30]]


def test_a_doubtful_date_is_refused():
    reasons = read(pd.DataFrame({"born": ["02/11/1966", "02.11.66", "31.02.1966", None, "2016-01-01"]}), dated())
    expected = [
        "day or the month first",
        "four-digit year",
        "not a date",
        "is empty",
        "age, from born to 2015-04-01, is not",
    ]
    assert all(part in reason for part, reason in zip(expected, reasons, strict=True))
    with pytest.raises(gpmigrate.InputError, match=r"no column age \(or born\)"):
        read(pd.DataFrame({"x": [1]}), dated())


def test_the_nearest_birthday_changes_after_six_months():
    assert read(pd.DataFrame({"born": ["1984-10-02", "1984-10-01"]}), dated(', rule = "nearest"')) == [[30], [31]]


@given(st.dates(date(1900, 1, 1), date(1999, 12, 31)), st.dates(date(2000, 1, 1), date(2100, 1, 1)))
def test_the_age_is_the_number_of_birthdays_so_far(born, today):
    birthdays = sum((year, born.month, born.day) <= today.timetuple()[:3] for year in range(born.year + 1, 2101))
    assert (
        count(np.array([number_of(born)]), np.array([number_of(today)]), Period.model_validate({"from": "born"}))
        == birthdays
    )


def test_a_row_with_too_few_or_too_many_cells_is_refused_in_its_place():
    good = "male,30,35,35,4,12,43000"
    lines = ["male,30,35", good, "", good + ",50", good + ",,", "Total", good, "male,30,35,35,4,12"]
    Path("in.csv").write_text("\n".join([",".join(HEADER), *lines]))
    assert [row == ROWS[0] for row in read("in.csv")] == [False, True, False, True, False, True, False]
    assert "header's 7 cells" in read("in.csv")[0]


def test_ragged_rows_keep_their_places_across_blocks():
    lines = np.where(np.arange(400_000) % 997 == 5, "male,30", "male,30,35,35,4,12,43000")
    Path("in.csv").write_text("\n".join([",".join(HEADER), *lines]))
    reasons = np.concatenate([batch.reasons for batch in Policies("in.csv", KLV, None, with_outputs=False)])
    assert ((reasons > 0) == (lines == "male,30")).all()


def test_a_quote_left_open_does_not_hide_the_rows_after_it():
    good = "male,30,35,35,4,12,43000"
    Path("in.csv").write_text(
        "\n".join([",".join([*HEADER, "note"]), f'{good},"two\nlines"', f'{good},"open', f"{good},x"])
    )
    assert read("in.csv") == [ROWS[0], "does not have the header's 8 cells; check its separators and quotes"]
