"""Ages and durations from dates, by each convention, and the valuation date."""

from datetime import date, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xlsxwriter

from gpmigrate.errors import InputError
from gpmigrate.files.periods import count
from gpmigrate.files.policies import Policies
from gpmigrate.files.source import as_date
from gpmigrate.tariff import parse_tariff
from gpmigrate.tariff.columns import Period

NEXT_YEAR = date(2027, 12, 31)


def tariff(period, more=""):
    return parse_tariff(f"[inputs]\nn = {{ min = 0, max = 999, {period} }}\n{more}\n[outputs]\ny = {{ abs = 1 }}")


def read(source, period, valuation_date=None, more=""):
    """Each row's n, or why it is refused."""
    if isinstance(source, str):
        Path("in.csv").write_text(source)
        source = Path("in.csv")
    policies, rows = Policies(source, tariff(period, more), None, with_outputs=False, valuation_date=valuation_date), []
    for batch in policies:
        counts = iter(batch.levels[:, 0].tolist())
        rows += [policies.reasons[code] if code else next(counts) for code in batch.reasons]
    return rows, policies


@pytest.mark.parametrize(
    ("unit", "keys", "start", "end", "right"),
    [
        ("years", 'rule = "next"', "1990-05-10", "2020-05-09", 30),
        ("years", 'rule = "next"', "1990-05-10", "2020-05-10", 31),
        ("years", 'rule = "calendar"', "1990-12-31", "2020-01-01", 30),
        ("years", 'rule = "nearest"', "1979-12-31", "2020-06-30", 40),
        ("years", 'rule = "nearest", month_end = true', "1979-12-31", "2020-06-30", 41),
        ("years", 'rule = "nearest", month_end = true', "1979-08-31", "2021-02-28", 42),
        ("years", 'rule = "nearest", month_end = true', "1979-08-31", "2020-02-28", 40),
        ("years", 'rule = "last"', "1980-02-29", "2021-02-28", 40),
        ("years", "month_end = true", "1980-02-29", "2021-02-28", 41),
        ("years", 'leap_birthday = "28 February"', "1980-02-29", "2021-02-28", 41),
        ("years", 'leap_birthday = "28 February"', "1980-02-29", "2020-02-28", 39),
        ("years", 'month_end = true, leap_birthday = "1 March"', "1980-02-29", "2021-02-28", 40),
        ("months", 'leap_birthday = "28 February"', "2021-01-31", "2021-02-28", 0),
        ("months", "month_end = true", "2021-01-31", "2021-02-28", 1),
        ("months", 'rule = "last"', "2020-03-15", "2026-12-14", 80),
        ("months", 'rule = "next"', "2020-03-15", "2026-12-14", 81),
        ("months", 'rule = "calendar"', "2020-03-31", "2020-04-01", 1),
    ],
)
def test_each_convention_counts_as_the_manual_says(unit, keys, start, end, right):
    assert read(f"a,b\n{start},{end}", f'{unit} = {{ from = "a", to = "b", {keys} }}')[0] == [right]


def test_months_to_a_month_end_agree_with_adding_months_in_pandas():
    rng = np.random.default_rng(0)
    starts = pd.Timestamp("1895-01-31") + pd.to_timedelta(rng.integers(0, 40_000, 2_000), "D")
    months = rng.integers(1, 600, len(starts))
    ends = pd.DatetimeIndex([start + pd.DateOffset(months=int(n)) for start, n in zip(starts, months, strict=True)])
    period = Period.model_validate({"from": "a", "month_end": True})
    first, last, eve = (np.array(d.strftime("%Y%m%d"), dtype=int) for d in (starts, ends, ends - pd.Timedelta(days=1)))
    assert (count(first, last, period, 1) == months).all()
    assert (count(first, eve, period, 1) == months - 1).all()


@pytest.mark.parametrize("rule", ["last", "nearest", "next", "calendar"])
def test_an_end_before_the_start_is_refused(rule):
    [reason] = read("a,b\n2020-05-02,2020-05-01", f'years = {{ from = "a", to = "b", rule = "{rule}" }}')[0]
    assert reason.startswith("n, from a to b, is not a whole number")


def test_a_valuation_date_replaces_the_fixed_one_and_says_so():
    period = 'years = { from = "start", to = 2026-12-31 }'
    (old, before), (same, again), (new, after) = (
        read("start\n2020-01-01", period, day) for day in (None, date(2026, 12, 31), NEXT_YEAR)
    )
    assert (old, same, new) == ([6], [6], [7])
    assert before.identity == again.identity != after.identity
    assert (before.valuation_date, after.valuation_date) == (date(2026, 12, 31), NEXT_YEAR)
    assert after.account().endswith("Counted n to 2027-12-31, not to the tariff file's 2026-12-31.")


def test_without_an_end_the_date_comes_from_the_option_or_the_file_and_they_must_agree():
    period, dated = 'months = { from = "start" }', "start,Valuation Date\n2027-01-01,31.12.2027"
    assert read("start\n2027-01-01", period, NEXT_YEAR)[0] == [11]
    for given in (None, NEXT_YEAR):
        rows, policies = read(dated, period, given)
        assert (rows, policies.valuation_date) == ([11], NEXT_YEAR)
    with pytest.raises(InputError, match="gives the valuation date 2027-12-31, and --valuation-date gives 2028-12-31"):
        read(dated, period, date(2028, 12, 31))
    with pytest.raises(InputError, match=r"no column n \(or start and --valuation-date\)"):
        read("start\n2027-01-01", period)


def test_a_valuation_date_stands_in_for_no_other_date():
    with pytest.raises(InputError, match=r"no column n \(or born and start\)"):
        read("born\n1980-01-01", 'years = { from = "born", to = "start" }', NEXT_YEAR)
    other = 'm = { min = 0, max = 99, years = { from = "a", to = 2015-01-01 } }'
    with pytest.raises(InputError, match="counts to 2015-01-01 and to 2026-12-31"):
        read("a\n1980-01-01", 'years = { from = "a", to = 2026-12-31 }', NEXT_YEAR, other)


def test_a_column_counted_to_another_day_is_refused():
    rows, _ = read("start,n\n2020-01-01,7\n2020-01-01,6", 'years = { from = "start" }', NEXT_YEAR)
    assert rows == [7, "n, from start to 2027-12-31, is not what the column n says"]


def test_a_typed_valuation_date_is_read_or_refused():
    assert {as_date(day) for day in ("2027-12-31", "31.12.2027", datetime(2027, 12, 31, 9), NEXT_YEAR)} == {NEXT_YEAR}
    for typed in ("01/02/2027", "31.12.27", "2027-02-30", ""):
        with pytest.raises(InputError, match="Write it like 2027-12-31"):
            as_date(typed)


@pytest.mark.parametrize(("is_from_1904", "serial"), [(False, 29356), (True, 27894)])
def test_day_numbers_count_from_the_workbooks_own_day_zero(is_from_1904, serial):
    with xlsxwriter.Workbook("in.xlsx", {"date_1904": is_from_1904}) as book:
        book.add_worksheet().write_column(0, 0, ["born", serial, serial + 1.5, "15.05.1980"])
    rows, policies = read(Path("in.xlsx"), 'years = { from = "born", to = 2020-05-15 }')
    assert rows == [40, 39, 40]
    assert "read as Excel's day numbers" in policies.account()


@pytest.mark.parametrize("cells", ["1980\n1975", "10180\n311280", "8005\n7512"])
def test_other_numbers_are_not_taken_for_day_numbers(cells):
    rows, _ = read(f"born\n{cells}", 'years = { from = "born", to = 2020-05-15 }')
    assert all("born is not a date" in row for row in rows)


@pytest.mark.parametrize(
    ("period", "words"),
    [
        ('years = { from = "a", rule = "first" }', "inputs.n.years.rule: Input should be 'last', 'nearest', 'next'"),
        ('months = { from = "a", rule = "nearest" }', "last, next or calendar"),
        ('months = { to = "a" }', "'inputs.n.months.from' is missing"),
        ('years = { from = "a" }, months = { from = "a" }', "either years or months"),
    ],
)
def test_a_wrong_period_is_named(period, words):
    with pytest.raises(InputError, match=words):
        tariff(period)
