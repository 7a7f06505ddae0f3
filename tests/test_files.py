import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import worst_excess

import gpmigrate
from gpmigrate.files.cells import Converter, _plain_amounts, _under_both_marks
from gpmigrate.files.policies import Policies
from gpmigrate.tariff import Input, load_tariff

CLEAN = "sex,age,term,amount\nmale,30,10,43000.00\nfemale,25,12,121388.32\n"
GERMAN = "Geschlecht;AGE;Term;Amount\nM;30;10;43.000,00\nw;25;12;121.388,32\n"


@pytest.mark.parametrize(
    "content",
    [
        GERMAN.encode("utf-8-sig"),
        GERMAN.replace("\n", "\r\n").encode(),
        GERMAN.replace(";", "\t").encode("utf-16"),
        ("Beträge in €;;;\n;;;\n" + GERMAN.replace("\nw", "\n;;;\n\nw").replace(",00", ",00 €")).encode("cp1252"),
        CLEAN.replace(",", " ; ").encode(),
        CLEAN.replace("43000.00", '"43,000.00"').replace("30,", "30.0,").encode(),
        CLEAN.replace("43000.00", "4.3E+04").rstrip().encode(),
        CLEAN.replace(",", ";").replace("121388", "121'388").encode(),
    ],
)
def test_a_file_as_users_save_it_predicts_like_a_clean_one(savings, content):
    Path("clean.csv").write_text(CLEAN)
    Path("saved.csv").write_bytes(content)
    clean, saved = (gpmigrate.predict(name).iloc[:, -2:] for name in ("clean.csv", "saved.csv"))
    assert clean.status.tolist() == ["ok", "ok"]
    pd.testing.assert_frame_equal(saved, clean)


@pytest.mark.parametrize(
    "name",
    ["semicolon_decimal_point", "semicolon_thousands", "quoted_decimal_comma", "title_rows_cp1252", "sex_codes"],
)
def test_the_sample_portfolios_read_like_the_clean_one(shared, name):
    def read(stem):
        policies = Policies(shared / f"inputs/{stem}.csv", load_tariff("klv"), None, with_outputs=False)
        return np.vstack([batch.levels for batch in policies]).tolist()

    assert read(name) == read("clean") != []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_umlauts_and_spaced_column_names_are_understood(encoding):
    header = "Sex;Age;Term;Premium Term;Elapsed;Frequency;Sum Insured"
    Path("in.csv").write_text(f"{header}\nMÄNNLICH;30;35;35;4;12;43.000\n", encoding=encoding)
    policies = Policies("in.csv", load_tariff("klv"), None, with_outputs=False)
    assert np.vstack([batch.levels for batch in policies]).tolist() == [[0, 12, 30, 34, 4, 3, 3_800_000]]


@given(st.sampled_from(".,"), st.lists(st.from_regex(r"(-?[0-9]{1,9}(_[0-9]{1,2})?)?", fullmatch=True), min_size=1))
def test_plain_amounts_read_as_they_would_the_slow_way(mark, cells):
    words = pa.array([cell.replace("_", mark) for cell in cells], pa.large_string())
    np.testing.assert_array_equal(_plain_amounts(words), _under_both_marks(words))


@given(st.integers(0, 99_999_999), st.sampled_from([("", "."), (",", "."), ("", ","), (".", ","), (" ", ",")]))
def test_an_amount_reads_the_same_in_every_notation(cents, marks):
    text = f"{cents / 100:,.2f}".translate({ord(","): marks[0], ord("."): marks[1]})
    cells = Converter(Input(min=0.0, max=1e6, step=0.01))(pa.chunked_array([[text]]))
    assert (cells.values.tolist(), cells.faults) == ([cents], None)


@pytest.mark.parametrize(
    ("cells", "least", "decimal", "expected"),
    [
        (["50.000"], 5000.0, None, [50_000]),
        (["50.000"], 1.0, None, [None]),
        (["50.000"], 1.0, ",", [50_000]),
        (["50.000"], 1.0, ".", [50]),
        (["50.000", "7,5"], 1.0, None, [50_000, 7.5]),
        (["50.000", "6000.5"], 5000.0, None, [None, 6000.5]),
        (["1,2,3", "nan", "1e999", "5 0"], 1.0, None, [None] * 4),
    ],
)
def test_a_lone_mark_is_settled_by_the_column_or_the_range_and_never_guessed(cells, least, decimal, expected):
    spec = Input(min=least, max=1e6, step=0.01)
    levels = Converter(spec, decimal)(pa.chunked_array([cells])).values
    assert [None if level < 0 else spec.numbers(np.array([level]))[0] for level in levels] == expected


def test_policies_outside_the_domain_are_refused_row_by_row(cli, savings):
    rows = ["007,male,30,10,9000", "8,male,17,10,9000", "9,x,30,10,9000", "10,male,30,,9000", "11,male,40,20,9000"]
    rows += ["12,male,30.5,10,9000", "13,male,30,ten,9000", "14,male,30,10,9000.001", "=1+1,male,30,10,9000"]
    Path("in.csv").write_text("\n".join(["id,sex,age,term,amount", *rows]))
    outcome = cli("predict", "in.csv", "--out", "out.csv")
    out = pd.read_csv("out.csv", dtype=str)
    assert outcome.code == 1
    assert "2 ok, 7 refused" in outcome.out
    assert "uncertified" in outcome.out
    assert list(out.columns) == ["id", "sex", "age", "term", "amount", "premium_predicted", "status"]
    assert out.status.tolist() == [
        "ok",
        "age is not a whole number from 18 to 40",
        "sex is not one of male, female",
        "term is empty",
        "breaks the constraint age + term <= 55",
        "age is not a whole number from 18 to 40",
        "term is not a number",
        "amount is not in steps of 0.01 from 5000.00 to 200000.00",
        "ok",
    ]
    assert out.premium_predicted.notna().tolist() == (out.status == "ok").tolist()
    assert out.id.iloc[[0, -1]].tolist() == ["007", "'=1+1"]


@pytest.mark.parametrize(
    ("source", "out"), [("in.csv", "out.parquet"), ("in.parquet", "out.csv"), ("in.parquet", "out.parquet")]
)
def test_streaming_in_batches_matches_one_data_frame(cli, savings, monkeypatch, source, out):
    rows = savings.labelled(100).assign(status="active")
    rows.to_csv("in.csv", index=False)
    rows.to_parquet("in.parquet")
    expected = gpmigrate.predict(rows)
    monkeypatch.setattr("gpmigrate.files.reading.BATCH_ROWS", 13)
    outcome = cli("predict", source, "--out", out, "--json")
    written = pd.read_csv(out) if out.endswith("csv") else pd.read_parquet(out)
    assert (outcome.code, json.loads(outcome.out)["ok"]) == (0, 100)
    assert list(written.columns) == [*rows.columns[:-1], "status_input", "premium_predicted", "status"]
    assert written.premium_predicted.tolist() == expected.premium_predicted.tolist()


def test_parquet_types_and_frame_indexes_are_respected(savings):
    frame = pd.DataFrame({"sex": ["male", None], "age": [30, 30], "term": [10, 10], "amount": [9000.1] * 2}, [7, 7])
    expected = gpmigrate.predict(frame)
    assert (expected.index.tolist(), expected.status.tolist()) == ([7, 7], ["ok", "sex is empty"])
    for amount in (pa.array([9000.1] * 2, pa.float32()), pa.array([Decimal("9000.10")] * 2)):
        sex, age = pa.array(["male", None]).dictionary_encode(), pa.array([30, 30], pa.uint8())
        pq.write_table(pa.table({"sex": sex, "age": age, "term": [10.0, 10.0], "amount": amount}), "typed.parquet")
        np.testing.assert_array_equal(gpmigrate.predict("typed.parquet").premium_predicted, expected.premium_predicted)


def test_a_file_without_rows_gives_one_without_rows(cli, savings):
    Path("in.csv").write_text("sex,age,term,amount")
    assert cli("predict", "in.csv", "--out", "out.csv").code == 0
    assert list(pd.read_csv("out.csv").columns)[-2:] == ["premium_predicted", "status"]


@pytest.mark.parametrize(
    ("name", "content", "out", "message"),
    [
        ("in.csv", "sex,age\nmale,30\n", "out.csv", "no column term, amount"),
        ("in.csv", CLEAN.replace("age", "age,AGE"), "out.csv", "2 columns for age"),
        ("in.csv", "", "out.csv", "is empty"),
        ("in.parquet", CLEAN, "out.csv", "Cannot read in.parquet"),
        ("in.xlsx", CLEAN, "out.csv", "Save it anew as xlsx"),
        ("in.ods", CLEAN, "out.csv", "must end in"),
        ("in.csv", CLEAN, "out.pdf", "must end in"),
        ("in.csv", CLEAN, "nowhere/out.csv", "folder that exists"),
        ("in.csv", CLEAN, "./in.csv", "is the input file"),
    ],
)
def test_a_bad_file_is_explained_and_overwrites_nothing(cli, savings, name, content, out, message):
    Path(name).write_text(content)
    Path("out.csv").write_text("earlier")
    outcome = cli("predict", name, "--out", out)
    assert outcome.code == 2
    assert message in outcome.err
    assert (Path("out.csv").read_text(), Path(name).read_text()) == ("earlier", content)
    assert not list(Path().glob(".*.part"))


def test_labelled_rows_alone_lead_from_a_draft_to_a_certificate(cli, savings):
    rows = savings.labelled(3_300)
    rows.insert(0, "policy_id", np.arange(len(rows)) + 1_000)
    rows[:3_000].to_csv("train.csv", index=False, sep=";", decimal=",")
    rows[3_000:].to_parquet("test.parquet")
    assert cli("init", "draft.toml", "--from", "train.csv", "--outputs", "premium").code == 0
    draft = load_tariff("draft.toml")
    assert draft.domain.names == ["sex", "age", "term", "amount"]
    assert [constraint.text for constraint in draft.domain.constraints] == ["age + term <= 55"]
    assert draft.outputs == savings.tariff.outputs

    assert cli("fit", "draft.toml", "--data", "train.csv", "--run", "r").code == 0
    outcome = cli("certify", "--portfolio", "test.parquet", "--run", "r")
    assert outcome.code == 0, outcome.out
    assert worst_excess(rows, "r") <= 1
    assert gpmigrate.status("r").calls["total"] == 0
    for command in (["certify"], ["refine", "--budget", 100]):
        assert "certify --portfolio" in cli(*command, "--run", "r").err


def test_labelled_rows_that_contradict_each_other_are_named(savings):
    rows = savings.labelled(30)
    with pytest.raises(gpmigrate.InputError, match="Rows 3 and 31"):
        gpmigrate.fit(data=pd.concat([rows, rows[2:3].assign(premium=1.0)]), run="r")


def test_refused_labelled_rows_are_reported(cli, savings):
    savings.labelled(100).replace({"age": {18: 3}}).to_csv("train.csv", index=False)
    outcome = cli("fit", "--data", "train.csv", "--run", "r")
    assert outcome.code == 1
    assert "age is not a whole number from 18 to 40" in outcome.out


def test_init_writes_a_tariff_that_runs_and_overwrites_nothing(cli):
    assert cli("init").code == 0
    assert cli("fit").code == 0
    Path("tariff.toml").write_text("mine")
    Path("calculator.py").write_text("mine too")
    assert "already exists" in cli("init").err
    cli("init", "other.toml")
    assert (Path("tariff.toml").read_text(), Path("calculator.py").read_text()) == ("mine", "mine too")


def test_a_draft_is_not_misled_by_a_total_row_or_a_stray_cell(savings):
    rows = savings.labelled(12).astype({"amount": object})
    rows.loc[3, "amount"] = "n/a"
    gpmigrate.init("clean.toml", data=rows, outputs=["premium"])
    rows.loc[12] = ["Total", 999, 999, 1e9, rows.premium.sum()]
    remarks = []
    gpmigrate.init("total.toml", data=rows, outputs=["premium"], on_remark=remarks.append)
    assert load_tariff("total.toml").domain.inputs == load_tariff("clean.toml").domain.inputs
    assert sorted(remark.split(" cannot be used")[0] for remark in remarks) == ["Row 13", "Row 4"]
    assert "amount" in load_tariff("total.toml").domain.names
