"""Merged cells, lakhs, Prophet files, packed files and wide rate tables give what a plain file gives."""

import gzip
import zipfile
from pathlib import Path

import pandas as pd
import pytest
import xlsxwriter

from gpmigrate import InputError
from gpmigrate.files.answers import OutputReader
from gpmigrate.files.policies import Policies
from gpmigrate.files.source import chosen
from gpmigrate.tariff import parse_tariff

INPUTS = {
    "age": "min = 18, max = 70",
    "term": "min = 5, max = 30",
    "sex": 'values = ["male", "female"], aliases = { M = "male", F = "female" }',
    "cover": "min = 1000, max = 200000000",
}
PLAIN = "age,term,premium\n30,10,1.5\n30,15,2.625\n31,10,3\n"
RATES = [(30, 10, 1.5), (30, 15, 2.625), (31, 10, 3)]


def tariff(names="age term", outputs=("premium",)):
    inputs = "".join(f"{name} = {{ {INPUTS[name]} }}\n" for name in names.split())
    return parse_tariff(f"[inputs]\n{inputs}[outputs]\n" + "".join(f"{name} = {{ abs = 1 }}\n" for name in outputs))


def saved(text, name="in.csv"):
    Path(name).write_text(text, encoding="utf-8")
    return name


def read(source, own=None):
    """Each row's inputs and outputs, or why it is refused; and what the command says it has read."""
    own, rows = own or tariff(), []
    policies = Policies(source, own, None, with_outputs=True)
    for batch in policies:
        assert len(batch.table) == len(batch.reasons)
        found = ((*own.domain.record(p).values(), *y) for p, y in zip(batch.levels, batch.truth, strict=True))
        rows += [policies.reasons[code] if code else next(found) for code in batch.reasons]
    return rows, policies.account()


def sheet_of(rows, merged=()):
    with xlsxwriter.Workbook("in.xlsx") as book:
        sheet = book.add_worksheet()
        for area in merged:
            sheet.merge_range(area, "")
        for place, row in enumerate(rows):
            sheet.write_row(place + 1, 1, row)  # from B2
    return "in.xlsx"


def test_a_merged_cell_holds_for_every_row_that_it_covers():
    rows = [["Rates"], ["age", "term", "premium"], [30, 10, 1.5], [None, 15, 2.625], [31, 10, 3], [None, 15, 4]]
    found, _ = read(sheet_of(rows, ["B2:D2", "B4:B5"]))
    assert found == [*RATES, "age is empty, or holds a formula that was never calculated"]


def test_a_policy_merged_over_two_rows_is_read_once():
    rows = [["age", "term", "premium"], [], [30, 10, 1.5], [], [31, 10, 3]]
    assert read(sheet_of(rows, [f"{c}{r}:{c}{r + 1}" for c in "BCD" for r in (2, 4)]))[0] == [RATES[0], RATES[2]]


def test_a_header_of_two_rows_is_one_header():
    rows = [["Contract", None, "premium"], ["age", "term"], *RATES]
    assert read(sheet_of(rows, ["B2:C2", "D2:D3"]))[0] == RATES


@pytest.mark.parametrize(
    ("cell", "right"),
    [
        ("12,50,000", 1_250_000),
        ("₹1,00,00,000.00", 10_000_000),
        ("Rs. 5,00,000/-", 500_000),
        ("Rs 75,000", 75_000),
        ("INR 1,25,000", 125_000),
        ("1,2,50,000", "cover is not a number"),
        ("-₹5,00,000", "cover is not a whole number from 1000 to 200000000"),
    ],
)
def test_lakhs_and_rupees_are_read(cell, right):
    [row], _ = read(saved(f'Cover (₹),premium\n"{cell}",1'), tariff("cover"))
    assert row == (right if isinstance(right, str) else (right, 1))


PROPHET = "OUTPUT_FORMAT, mpf\nNUMLINES, 3\nVARIABLE_TYPES,T1,I,I,N\n!,AGE,TERM,PREMIUM\n&,AGE,TERM,PREMIUM\n"


def test_a_prophet_file_gives_its_model_points_and_is_checked_against_its_count():
    points = "".join(f"*,{line}\n" for line in PLAIN.split()[1:])
    rows, account = read(saved(f"{PROPHET}{points}\n##END##\nMade on 1 May\n", "C_TERM.RPT"))
    assert rows == RATES
    assert account.endswith("Not read: 3 title rows above the header, 3 lines below the header with no model point.")
    assert "header's 3 cells" in read(saved(f"{PROPHET}*,30,10\n*,30,10,1\n*,30,10,1", "short.rpt"))[0][0]
    with pytest.raises(InputError, match="says NUMLINES 3, and has 1 model points"):
        read(saved(f"{PROPHET}*,30,10,1.5", "cut.rpt"))


def packed(name, **members):
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, content in members.items():
            archive.writestr(member, content)
    return name


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_a_packed_file_is_read_as_it_is_unpacked(suffix):
    pd.read_csv(saved(PLAIN)).to_parquet("in.parquet")
    sheet_of([["age", "term", "premium"], *RATES])
    content = Path(f"in.{suffix}").read_bytes()
    Path(f"in.{suffix}.gz").write_bytes(gzip.compress(content))
    members = {f"a/in.{suffix}": content, f"__MACOSX/a/._in.{suffix}": "x", "letter.pdf": "x"}
    assert read(f"in.{suffix}.gz")[0] == read(packed("in.zip", **members))[0] == RATES


def test_a_packed_file_takes_an_encoding():
    source = packed("in.zip", **{"in.csv": PLAIN.replace("\n", ",Müller\n").encode("cp850")})
    assert read(chosen(source, None, "cp850"))[0] == RATES
    with pytest.raises(InputError, match="--sheet is for a workbook"):
        read(chosen(source, "north", None))


def test_a_packed_file_that_is_unclear_damaged_or_too_large_is_refused(monkeypatch):
    whole = gzip.compress(PLAIN.encode())
    Path("cut.csv.gz").write_bytes(whole[:-12])
    Path("in.csv.gz").write_bytes(whole)
    for source, words in [
        (packed("two.zip", **{"a.csv": PLAIN, "b.csv": PLAIN}), r"holds 2 tables \(a.csv, b.csv\)"),
        (packed("none.zip", **{"a.pdf": "x"}), "holds no table"),
        (saved(PLAIN, "plain.zip"), "Cannot unpack plain.zip"),
        (saved(PLAIN, "plain.gz"), "Cannot unpack plain.gz"),
        ("cut.csv.gz", "Cannot unpack cut.csv.gz"),
        ("absent.gz", "There is no file"),
    ]:
        with pytest.raises(InputError, match=words):
            read(source)
    monkeypatch.setattr("gpmigrate.files.stored.MAX_UNPACKED_BYTES", 20)
    for source in ("in.csv.gz", packed("in.zip", **{"a.csv": PLAIN})):
        with pytest.raises(InputError, match="unpacks to over"):
            read(source)


@pytest.mark.parametrize(
    "text",
    [
        "age,10,15\n30,1.5,2.625\n31,3,\n",
        "Premium\nAge / Term;10;15\n30;1,5;2,6250\n31;3;-\n",
        "age,Term 10,term_15\n30,1.5,2.625\n31,3,\n",
        "age,10 years,15 yrs\n30,1.5,2.625\n31,3,\n",
        "Term,10,15\nAge,,\n30,1.5,2.625\n31,3,\n",
        "Age,Term,\n,10,15\n30,1.5,2.625\n31,3,\n",
    ],
)
def test_a_wide_table_gives_a_row_for_each_rate(text):
    rows, account = read(saved(text))
    assert rows == RATES
    assert "counts as a row, and gives the premium for that term" in account


@pytest.mark.parametrize("gap", [None, "-"])
def test_a_wide_sheet_or_data_frame_does_too(gap):
    rows = [[30, 1.5, 2.625], [31, 3, gap]]
    assert read(sheet_of([["age", 10, 15], *rows]))[0] == RATES
    assert read(pd.DataFrame(rows, columns=["age", 10, 15]))[0] == RATES


def test_two_inputs_may_run_across():
    rows = [[None, "Male", None, "F"], ["age", 10, 15, 10, 15], [30, 1, 2, 3, 4]]
    found, _ = read(sheet_of(rows, ["C2:D2", "E2:F2"]), tariff("age sex term"))
    assert found == [(30, "male", 10, 1), (30, "male", 15, 2), (30, "female", 10, 3), (30, "female", 15, 4)]


def test_a_wide_table_loses_no_rate_and_other_files_are_not_taken_for_one():
    assert read(saved("age,10,40\n30,1,2"))[0] == [(30, 10, 1), "term is not a whole number from 5 to 30"]
    for text in ("age,2025,2026\n30,1,2", "age,rider 10,rider 15\n30,1,2"):
        with pytest.raises(InputError, match="has no column term"):
            read(saved(text))
    with pytest.raises(InputError, match="whether that is premium or reserve"):
        read(saved("age,10,15\n30,1,2"), tariff(outputs=("premium", "reserve")))


def test_commas_in_headings_do_not_decide_the_separator():
    assert read(saved("age;term;premium;name, first, middle, last, title\n30;10;1,5;x"))[0] == RATES[:1]


@pytest.mark.parametrize(
    ("printed", "asked", "right"),
    [("1\n\n3\n", 3, "1 nan 3"), ("1\n\n", 2, "1 nan"), ("\n\n", 1, "nan"), ("\n1\n\n", 1, "1"), ("\n1\n\n", 2, "1")],
)
def test_a_programs_empty_lines_are_rejections_only_where_the_count_leaves_no_doubt(printed, asked, right):
    outputs = OutputReader(tariff())(Path(saved(f"premium\n{printed}")), asked)[1]
    assert " ".join(f"{value:g}" for value in outputs.ravel()) == right
