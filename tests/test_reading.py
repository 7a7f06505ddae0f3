"""Every row of a file is accounted for, every number is read right or refused, and other cells pass unchanged."""

import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
import xlsxwriter
from test_saved_files import workbook

import gpmigrate
from gpmigrate import InputError
from gpmigrate.files.answers import OutputReader, read_told
from gpmigrate.files.policies import Policies
from gpmigrate.files.source import chosen
from gpmigrate.files.writing import write_tables
from gpmigrate.tariff import load_tariff, parse_tariff

HEADER = ["age", "sum", "premium"]


def tariff(output="abs = 0.5", calculator=""):
    return parse_tariff(
        f"[calculator]\nbatch = true\n{calculator}\n[inputs]\nage = {{ min = 20, max = 39 }}\n"
        f"sum = {{ min = 500.0, max = 500000.0, step = 0.5 }}\n[outputs]\npremium = {{ {output} }}"
    )


def saved(text, encoding="utf-8"):
    Path("in.csv").write_bytes(text.encode(encoding))
    return Path("in.csv")


def read(source, decimal=None):
    """The sum of each row or the reason for refusing it, and the reader."""
    policies, sums = Policies(source, tariff(), decimal, with_outputs=True), []
    for batch in policies:
        accepted = iter(500 + batch.levels[:, 1] / 2)
        sums += [policies.reasons[code] if code else next(accepted) for code in batch.reasons]
    return sums, policies


@pytest.mark.parametrize(
    "second",
    [
        [["age", "sum", "premium (EUR)"], [31, 2000, 9]],
        [["Süd"], ["sum", "note", "age"], [2000, "x", 31]],
        [["Alter", "Summe", "Beitrag"], [31, 2000, 9]],
        [[31, 2000, 9]],
    ],
)
def test_a_second_sheet_of_policies_is_never_passed_over(second):
    with pytest.raises(InputError, match=r'sheets north and south .* --sheet "north"'):
        read(workbook(north=[HEADER, [30, 1000, 8]], south=second))


def test_a_sheet_is_chosen_by_name_and_the_others_are_named():
    book = workbook(north=[HEADER, [30, 1000, 8]], south=[[], ["Stand", 2027], HEADER, [31, 2000, 9]], none=[])
    (north, one), (south, other) = (read(chosen(book, name, None)) for name in ("north", "SOUTH"))
    assert (north, south) == ([1000], [2000])
    assert one.identity != other.identity
    assert other.account() == (
        "Read 1 row of the sheet south of in.xlsx. Not read: 1 title row above the header, the sheet north."
    )
    with pytest.raises(InputError, match="Did you mean 'south'"):
        read(chosen(book, "sooth", None))


def test_the_terminal_names_the_sheet_and_the_source_of_truth(cli, savings):
    rows = savings.labelled(40).rename(columns={"premium": "premium (EUR)"})
    cells = rows.to_numpy().tolist()
    workbook(north=[list(rows), *cells[:10]], south=[list(rows), *cells[10:]])
    certify = ["certify", "--portfolio", "in.xlsx"]
    assert "--sheet" in cli(*certify).err
    assert "column 'premium (EUR)'" in cli(*certify, "--sheet", "north").out
    for command in (certify, ["predict", "in.xlsx", "--out", "o.csv"], ["fit", "--data", "in.xlsx", "--run", "r"]):
        outcome = cli(*command, "--sheet", "south")
        assert outcome.code == 0
        assert "Read 30 rows of the sheet south of in.xlsx. Not read: the sheet north." in outcome.out
    assert cli("benchmark", "in.xlsx", "--sheet", "south", "--target", "premium (EUR)", "--models", "rf").code == 0


def test_notes_and_empty_forms_are_no_second_sheet():
    sums, policies = read(
        workbook(form=[HEADER], notes=[["age", "at entry"], ["Stand", 2027]], data=[HEADER, [30, 600, 8]])
    )
    assert (sums, policies.table.sheet.others) == ([600], ["form", "notes"])


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("in.csv", ("a", None), "--sheet is for a workbook"),
        (pd.DataFrame(), ("a", None), "--sheet is for a workbook"),
        ("in.xlsx", (None, "cp850"), "--encoding is for a text file"),
        ("in.csv", (None, "klingon"), "is unknown"),
        ("in.csv", (None, "hex"), "is unknown"),
    ],
)
def test_a_choice_that_does_not_apply_is_refused(source, options, message):
    with pytest.raises(InputError, match=message):
        chosen(source, *options)


@pytest.mark.parametrize("above", [[["age", "sum"], [31, 2000]], [["x", "y", "z"], [31, 2000, 9]]])
def test_policies_above_a_better_header_are_never_passed_over(above):
    rows = [*above, HEADER, [30, 1000, 8]]
    for source in (workbook(a=rows), saved("\n".join(",".join(map(str, row)) for row in rows))):
        with pytest.raises(InputError, match=r"Line 2 of .* above the header in line 3"):
            read(source)


@pytest.mark.parametrize("heading", ["premium (EUR)", "Premium [€]", "premium_eur", "Premium in CHF"])
def test_a_heading_may_name_its_currency(heading):
    [batch] = filter(lambda b: len(b.table), policies := read(saved(f"age,sum (EUR),{heading}\n30,1000,8"))[1])
    assert (batch.truth.tolist(), policies.heading("premium")) == ([[8]], heading)


@pytest.mark.parametrize("heading", ["premium (TEUR)", "Premium 2026", "GrossPremium", "old_premium", "premum"])
def test_a_column_that_may_be_the_truth_is_never_passed_over(heading):
    with pytest.raises(InputError, match="has no column premium, but has"):
        read(saved(f"age,sum,{heading}\n30,1000,8"))
    assert read(saved(f"age,sum,{heading},premium\n30,1000,8,9"))[1].heading("premium") == "premium"


def test_other_columns_about_the_premium_are_no_truth():
    policies = read(saved("age,sum,premium_frequency,premium_predicted\n30,1000,12,8"))[1]
    assert policies.missing_outputs == ["premium"]


OUTSIDE = "sum is not in steps of 0.5 from 500.0 to 500000.0"
OPEN = "sum could hold a decimal mark or a thousands mark; say which with --decimal"


@pytest.mark.parametrize(
    ("cells", "decimal", "expected"),
    [
        (["50.000", "120.000", "750.000"], None, [50_000, 120_000, OUTSIDE]),
        (["50,000", "750,000"], None, [50_000, OUTSIDE]),
        (["750.000"], None, [OPEN]),
        (["750.000"], ".", [750]),
        (["750.000", "50.000", "1250.000"], None, [750, OUTSIDE, 1250]),
        (["50.000", "600,5", "700.5"], None, [OPEN, 600.5, 700.5]),
    ],
)
def test_one_column_has_one_decimal_mark(cells, decimal, expected):
    assert read(saved("age;sum\n" + "".join(f"30;{cell}\n" for cell in cells)), decimal)[0] == expected


def test_a_late_row_settles_the_column_or_stops_the_reading(monkeypatch):
    monkeypatch.setattr("gpmigrate.files.reading.BATCH_ROWS", 2)
    assert read(pd.DataFrame({"age": 30, "sum": ["750.000"] * 4 + ["600.5"]}))[0] == [750] * 4 + [600.5]
    with pytest.raises(InputError, match=r"different decimal marks for sum.*--decimal"):
        read(pd.DataFrame({"age": 30, "sum": ["50.000"] * 4 + ["600.5"]}))


@pytest.mark.parametrize(
    ("cells", "output", "calculator", "expected"),
    [
        (["2,600", "950"], "abs = 0.5", "", None),
        (["2.600"], "abs = 0.5", "", None),
        (["2.600"], "round = 0.01", "", None),
        (["2.000"], "round = 1", "", None),
        (["2,600", "950"], "round = 1", "", [2600, 950]),
        (["2.600"], "round = 1", "", [2600]),
        (["2.600"], "round = 0.001", "", [2.6]),
        (["2.600", "0.950"], "abs = 0.5", "", [2.6, 0.95]),
        (["2.600", "1.002.600"], "abs = 0.5", "", [2600, 1_002_600]),
        (["2,600"], "abs = 0.5", 'decimal = "."', [2600]),
        (["2,600"], "abs = 0.5", 'decimal = ","', [2.6]),
    ],
)
def test_an_answer_is_settled_by_its_column_or_its_rounding_or_refused(cells, output, calculator, expected):
    path = saved("age,sum,premium\n" + "".join(f'30,600.5,"{cell}"\n' for cell in cells))
    own = tariff(output, calculator)
    told = read_told(path, own, None)
    if expected:
        assert OutputReader(own)(path)[1].ravel().tolist() == told.outputs.ravel().tolist() == expected
    else:
        assert "--decimal" in told.refusals[0]["reason"]
        with pytest.raises(InputError, match=r'decimal = "," under \[calculator\]'):
            OutputReader(own)(path)


def test_told_inputs_may_keep_the_mark_that_they_were_asked_with():
    told = read_told(saved("age;sum;premium\n30;600.5;2.600"), tariff(), ",")
    assert (told.levels.tolist(), told.outputs.tolist()) == ([[10, 201]], [[2600]])


def test_a_programs_banner_is_no_policy():
    assert OutputReader(tariff())(saved("1 policy read\npremium\n7.25"))[1].tolist() == [[7.25]]


def test_a_programs_earlier_chunks_settle_a_short_one():
    reader = OutputReader(tariff())
    assert [reader(saved(f"premium\n{cell}"))[1].item() for cell in ("7,25", "2,600")] == [7.25, 2.6]


def test_a_programs_unquoted_comma_is_named_and_its_error_line_is_a_rejection():
    with pytest.raises(InputError, match=r"'30,600,1,234\.50' has more cells"):
        OutputReader(tariff())(saved("age,sum,premium\n30,600,1,234.50"))
    outputs = OutputReader(tariff())(saved("age,sum,premium\n30,600,no rate, sorry\nERROR\n30,600,8"))[1]
    np.testing.assert_array_equal(outputs.ravel(), [np.nan, np.nan, 8])


def test_an_error_cell_in_a_told_workbook_is_a_rejection():
    told = read_told(workbook(a=[HEADER, [30, 600, "#N/A"], [31, 600, 2.625], [32, 600]]), tariff(), None)
    np.testing.assert_array_equal(told.outputs.ravel(), [np.nan, 2.625])
    assert (told.blank, told.refusals) == (1, [])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("name", ["Meier", "Meyers"])
def test_a_late_umlaut_is_read(monkeypatch, encoding, name):
    monkeypatch.setattr("gpmigrate.files.text._HEAD_BYTES", 400)
    mark = "\ufeff" * encoding.startswith("utf-16")
    path = saved(f"{mark}name;age;sum\n" + f"{name};30;600\n" * 100 + "Müller;30;600\n" * 100, encoding)
    names = pa.concat_tables(batch.table for batch in read(path)[1])["name"]
    assert names.to_pylist() == [name] * 100 + ["Müller"] * 100


@pytest.mark.parametrize("name", ["₹", "(€)", "£5 §", "É", "½°", "日本"])
def test_signs_in_utf8_are_never_taken_for_windows_text(name):
    batches = read(saved(f"age;sum;name\n30;600;{name}"))[1]
    assert [cell for batch in batches for cell in batch.table["name"].to_pylist()] == [name]


def test_another_encoding_is_named():
    path = saved("name;age;sum\nMüller;30;600", "cp850")
    with pytest.raises(InputError, match="--encoding cp850"):
        read(path)
    with pytest.raises(InputError, match=r"is not utf-8 text.*--encoding"):
        read(chosen(path, None, "utf-8"))
    policies = read(chosen(path, None, "cp850"))[1]
    assert [name for batch in policies for name in batch.table["name"].to_pylist()] == ["Müller"]
    assert policies.account() == "Read 1 row of in.csv, as cp850 text."


def test_a_workbooks_other_cells_pass_as_it_shows_them(savings):
    with xlsxwriter.Workbook("in.xlsx") as book:
        book.add_worksheet("cover").write(3, 1, 5, book.add_format({"num_format": "0000"}))
        sheet = book.add_worksheet("data")
        sheet.write_row(2, 1, ["id", "code", "note", "sex", "age", "term", "amount"])
        for row, (number, note) in zip((3, 5, 6), [(417, 12.5), (1234567, "1,5"), (8, 0.125)], strict=True):
            sheet.write(row, 1, number, book.add_format({"num_format": "000000"}))
            sheet.write(row, 2, number, book.add_format({"num_format": r'"LV"\-00\.00'}))
            sheet.write_row(row, 3, [note, "male", 30, 10])
            sheet.write(row, 7, 9000, book.add_format({"num_format": "000-000"}))
    assert gpmigrate.predict_file("in.xlsx", "out.csv").ok == 3
    assert pd.read_csv("out.csv", dtype=str).iloc[:, :3].to_numpy().tolist() == [
        ["000417", "LV-04.17", "12.5"],
        ["1234567", "LV-12345.67", "1,5"],
        ["000008", "LV-00.08", "0.125"],
    ]


def test_long_numbers_are_written_whole():
    long = "12345678901234567891"
    columns = [[Decimal(long)], [Decimal("9000.10000000000000")], pa.array([0.1], pa.float32()), [123456789012.0]]
    for name in ("out.xlsx", "out.csv"):
        write_tables(Path(name), [pa.table(columns, names=list("abcd"))])
    assert [cell.value for cell in openpyxl.load_workbook("out.xlsx").active[2]] == [long, 9000.1, 0.1, 123456789012]
    assert Path("out.csv").read_text().split()[1] == f"{long},9000.10000000000000,0.1,123456789012"


def open_here():
    return [link for fd in Path("/proc/self/fd").iterdir() if (link := fd.resolve()).parent == Path.cwd()]


@pytest.mark.skipif(sys.platform != "linux", reason="lists open files as Linux does")
@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
def test_no_file_is_open_when_it_is_renamed_or_deleted_as_windows_demands(monkeypatch, suffix):
    seen, path, table = [], Path(f"out{suffix}"), pa.table({"age": [30], "sum": [600]})

    def watched(act):
        return lambda *args, **options: (seen.append(open_here()), act(*args, **options))[1]

    for name in ("replace", "unlink"):
        monkeypatch.setattr(Path, name, watched(getattr(Path, name)))

    def failing():
        yield table
        raise InputError("enough")

    with pytest.raises(InputError, match="enough"):
        write_tables(path, failing())
    write_tables(path, [table])
    sums, _reader = read(path)
    assert sums == [600]
    assert len(seen) >= 2
    assert not any([*seen, open_here()])


@pytest.mark.parametrize("others", [{}, {"female": np.arange(48) * 0.25 + 1}])
def test_a_rate_tables_ages_are_no_contract_numbers(others):
    ages = np.arange(18, 66)
    gpmigrate.init(data=pd.DataFrame({"age": ages, "rate": 1 + ages**2 / 100} | others), outputs=["rate"])
    assert load_tariff("tariff.toml").domain.names == ["age", *others]


def test_a_draft_without_inputs_says_why():
    with pytest.raises(InputError, match=r"No column .* id is left out: it looks like a contract number"):
        gpmigrate.init(data=pd.DataFrame({"id": [1, 2], "rate": [5.0, 7.5]}), outputs=["rate"])
