"""A draft takes the rows that it was drafted from, and says what it has left out."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpmigrate
from gpmigrate import InputError
from gpmigrate.files.labelled import read_labelled
from gpmigrate.tariff import load_tariff

AS_TEXT = {"options": {"strings_to_formulas": False}}


def drafted(rows, outputs=("premium",), **options):
    """The tariff, which has taken every row; and the reason for each column that is left out."""
    source, remarks = rows, []
    if isinstance(rows, pd.DataFrame):
        rows.to_csv(source := "in.csv", index=False, **options)
    gpmigrate.init(data=source, outputs=outputs, on_remark=remarks.append)
    tariff = load_tariff("tariff.toml")
    assert not read_labelled(source, tariff, None).refusals
    return tariff, dict(remark.split(" is left out: ") for remark in remarks if " is left out: " in remark)


def spec(tariff, name):
    return tariff.domain.inputs[tariff.domain.names.index(name)]


@pytest.mark.parametrize("heading", ["sum insured", "capitale"])
def test_a_sorted_sum_is_an_input_and_a_numbering_beside_it_is_not(heading):
    rng = np.random.default_rng(0)
    sums, ages = np.sort(rng.choice(np.arange(5_000, 90_000), 200, replace=False)), rng.integers(20, 60, 200)
    rows = pd.DataFrame({"pratica": np.arange(200) + 7, heading: sums, "age": ages, "premium": sums * ages / 1e3})
    tariff, left_out = drafted(rows)
    assert tariff.domain.names == [heading.replace(" ", "_"), "age"]
    assert left_out == {"pratica": "it looks like a contract number."}


def test_a_sorted_age_is_an_input_however_the_premium_jumps():
    sums = np.random.default_rng(0).integers(5, 90, 40) * 1_000
    tariff, _ = drafted(pd.DataFrame({"age": np.arange(20, 60), "sum": sums, "premium": sums * np.arange(20, 60)}))
    assert tariff.domain.names == ["age", "sum"]


def test_a_column_that_is_left_out_is_in_no_constraint_and_a_tariffs_id_stays():
    ages = np.repeat(np.arange(20, 60), 2)
    rows = pd.DataFrame({"id": np.arange(80) + 1, "tariff_id": np.arange(80) % 2, "age": ages})
    tariff, left_out = drafted(rows.assign(premium=ages + rows.tariff_id))
    assert (tariff.domain.names, tariff.domain.constraints, list(left_out)) == (["tariff_id", "age"], [], ["id"])


def test_bands_are_kept_in_their_order():
    ages = ["<5", "5-17", *map(str, range(18, 60)), "60+"]
    tariff, _ = drafted(pd.DataFrame({"age": ages, "premium": np.arange(len(ages)) + 0.25})[::-1])
    assert spec(tariff, "age").values == ages


def test_headings_may_hold_commas(cli):
    Path("in.csv").write_text('age,"$50,000","Premium, yearly",reserve\n30,$8.00,1,2\n31,$9.10,2,3\n')
    assert cli("init", "--from", "in.csv", "--outputs", "$50,000,premium, yearly,reserve").code == 0
    assert list(load_tariff("tariff.toml").outputs) == ["$50,000", "Premium, yearly", "reserve"]


@pytest.mark.parametrize("matters", [False, True])
def test_a_mostly_empty_column_is_an_input_only_if_it_alone_explains_a_price(matters):
    rows = pd.DataFrame({"age": np.arange(100) // 2 + 20, "loading": [50, *[None] * 9] * 10}).astype("Int64")
    tariff, left_out = drafted(rows.assign(premium=rows.age + matters * rows.loading.fillna(0)))
    assert left_out == ({} if matters else {"loading": "it is empty in 90 of 100 rows."})
    assert not matters or spec(tariff, "loading").values == ["", "50"]


@pytest.mark.parametrize("form", ["%d.%m.%Y", "%Y%m%d", "%m/%d/%Y", "serial"])
def test_ages_and_terms_follow_from_dates(form):
    rng = np.random.default_rng(0)
    start = pd.Series(pd.Timestamp("2001-01-15") + pd.to_timedelta(rng.integers(0, 9, 300) * 365, "D"))
    ages, terms = rng.integers(20, 50, 300), rng.integers(10, 30, 300)
    born = start - pd.to_timedelta(ages * 365.25 + rng.integers(5, 355, 300), "D")
    end = pd.Series([day + pd.DateOffset(years=int(n), days=-1) for day, n in zip(start, terms, strict=True)])
    days = {"DateOfBirth": born, "start": start, "maturity date": end, "print date": start}
    is_serial, zero = form == "serial", pd.Timestamp("1899-12-30")
    rows = pd.DataFrame({name: (d - zero).dt.days if is_serial else d.dt.strftime(form) for name, d in days.items()})
    tariff, left_out = drafted(rows.assign(sum=30_000 + terms, premium=100 * ages + terms))
    assert (tariff.domain.names, list(left_out)) == (["age", "term", "sum"], ["print date"])
    found = read_labelled("in.csv", tariff, None)
    values = tariff.domain.native(found.levels)
    assert (100 * values["age"] + values["term"] == found.outputs[:, 0]).all()


def test_the_rule_for_the_age_is_the_one_that_the_prices_follow():
    born = pd.Series(pd.date_range("1970-01-10", periods=100, freq="30D"))
    months = 12 * (2020 - born.dt.year) + 1 - born.dt.month - (born.dt.day > 1)
    tariff, _ = drafted(pd.DataFrame({"born": born, "start": "2020-01-01", "premium": (months + 6) // 12 * 10}))
    assert spec(tariff, "age").years.rule == "nearest"


def test_a_rate_table_that_ends_at_an_age_gets_that_constraint():
    rows = [(t, s, a, a + t) for t in (10, 15, 20) for s in "FM" for a in range(20, 86 - t)]
    tariff, _ = drafted(pd.DataFrame(rows, columns=["term", "sex", "age", "premium"]))
    assert ([c.text for c in tariff.domain.constraints], tariff.domain.count) == (["term + age <= 85"], len(rows))


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("Rates per mille\nage,10,15,20,25", ["age", "term"]),
        ("Premium,,,,\nDuration,10,15,20,25\nAge,,,,", ["Age", "Duration"]),
        ("Age / Duration,10,15,20,25", ["Age", "Duration"]),
        ("age,Laufzeit 10,Laufzeit 15,Laufzeit 20,Laufzeit 25", ["age", "laufzeit"]),
        (",Male,,Female,\nage,10,15,10,15", ["age", "group", "term"]),
    ],
)
def test_a_wide_table_is_drafted(header, names):
    Path("in.csv").write_text(f"{header}\n30,1.5,2,3,4\n31,5,6,7,\n32,8,9,10,\n")
    tariff, _ = drafted("in.csv")
    assert tariff.domain.names == names
    assert read_labelled("in.csv", tariff, None).outputs.ravel().tolist() == [1.5, *range(2, 11)]


def test_a_misspelt_output_does_not_make_a_table_wide():
    with pytest.raises(InputError, match="Did you mean 'price'"):
        drafted(pd.DataFrame(np.eye(4), columns=["x1", "x2", "x3", "price"]), outputs=["prize"])


def test_rows_that_no_column_tells_apart_are_named_and_nothing_is_written():
    with pytest.raises(InputError, match=r"Rows 1 and 3 of in.csv .* same age. id is left out"):
        drafted(pd.DataFrame({"id": [1, 2, 3], "age": [30, 31, 30], "premium": [50, 60, 70]}))
    assert not Path("tariff.toml").exists()


def test_the_command_lists_what_it_leaves_out_and_a_heading_stays_text(cli):
    lines = [f'{i},a,b,{30 + i % 3},{i},"x\x7f{i % 3}",,{i % 3}' for i in range(9)]
    Path("in.csv").write_text("\n".join([',note,Note,age,PolicyNo,"a ""b"" = 1 # [c]",\x01unused,premium', *lines]))
    remarks = json.loads(cli("init", "--from", "in.csv", "--outputs", "premium", "--json").out)["remarks"]
    assert {remark.split(" is left")[0] for remark in remarks} == {"Column 1", "note", "Note", "PolicyNo", "\x01unused"}
    assert load_tariff("tariff.toml").domain.names == ["age", 'a "b" = 1 # [c]']
    assert "# PolicyNo is left out: it looks like a contract number." in Path("tariff.toml").read_text()
    assert "Column 1 is left out: it has no" in cli("init", "b.toml", "--from", "in.csv", "--outputs", "premium").out


def random_columns(rng, n):
    def pick(*values):
        return rng.choice(np.array(values, dtype=object), n)

    def days(first, span):
        return pd.Series(pd.Timestamp(first) + pd.to_timedelta(rng.integers(0, span, n), "D")).dt.strftime("%d.%m.%Y")

    ages = rng.integers(18, 66, n)
    return {
        "Entry age": np.sort(ages) if rng.random() < 0.5 else ages,
        "term": np.minimum(rng.integers(5, 40, n), 75 - ages),
        "band": pick("0-17", 18, 19, 20, 21, 22, 23, 24, 25, 26, "60+"),
        "paid until": pick(55, 60, 65, 67, "life"),
        "Sum, insured (EUR)": np.sort(rng.integers(100_000, 90_000_000, n)) / 100,
        "rate": pick(0.0025, 0.009, 0.0125, -0.5),
        "class": pick("A", "a", " B ", "=C", 'D"', "É"),
        "smoker": pick("Y", "", ""),
        "extra": pick(25, 50.5, "", "", "", "n/a"),
        "half": np.where(rng.random(n) < 0.3, None, rng.integers(0, 10**6, n)),
        "policy": rng.permutation(n) + 10**6,
        "seq": np.cumsum(rng.integers(1, 4, n)),
        "name": [f"N{i}" for i in rng.permutation(n)],
        "noise": rng.random(n),
        "long": rng.integers(10**14, 10**15, n),
        "flag": pick(True, False),
        "in": pick(7),
        "blank": pick(None),
        "born": days("1950-01-01", 9_000),
        "start": days("2000-01-01", 3_000),
        "valuation_date": pick("2026-12-31"),
    }


@pytest.mark.parametrize("seed", range(60))
def test_a_draft_takes_every_row_of_its_file_and_accounts_for_every_column(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.choice([8, 25, 60, 400]))
    pool = random_columns(rng, n)
    names = list(dict.fromkeys([*rng.choice(list(pool), rng.integers(1, 9)).tolist(), "term"]))
    rows = pd.DataFrame({name: pool[name] for name in names})
    rows["premium"] = (rows.term * 10.37).round(2)
    if seed % 3 == 2:
        rows.to_excel(source := "in.xlsx", index=False, engine="xlsxwriter", engine_kwargs=AS_TEXT)
    else:
        rows.to_csv(source := "in.csv", index=False, sep=",;"[seed % 3], decimal=".,"[seed % 3])
    tariff, left_out = drafted(source)
    dates = {end for own in tariff.domain.inputs if own.years for end in (own.years.start, own.years.end)}
    used = {name for name in names if name in dates or {name, name.replace(" ", "_")} & set(tariff.domain.names)}
    assert sorted([*used, *left_out]) == sorted(names)
