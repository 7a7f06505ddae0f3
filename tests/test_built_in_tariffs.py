from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pandas as pd
import pytest

from gpmigrate.tariff import load_tariff
from tariffs.calculators import k2204
from tariffs.commutation import PresentValues
from tariffs.mortality import period_rates

REFERENCE = Path(__file__).with_name("reference")


def check_against_reference(name, table, overrides):
    tariff = load_tariff(name, overrides)
    rows = pd.read_csv(REFERENCE / f"{name}.csv").query("table == @table")
    assert len(rows) >= 8
    computed = resolve_name(tariff.calculator.python)(rows[tariff.domain.names], **tariff.parameters)
    np.testing.assert_allclose(computed, rows[list(tariff.outputs)], rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize(("name", "table"), [("k2204", "dav1994t"), ("r1_08", "avoe2005r"), ("klv", "dav1994t")])
def test_default_tables_give_the_reference_values(name, table):
    check_against_reference(name, table, {})


@pytest.mark.parametrize(("name", "table"), [("k2204", "dav2008t"), ("r1_08", "dav2004r"), ("klv", "dav2008t")])
def test_table_files_give_the_reference_values(shared, name, table):
    check_against_reference(name, table, {"table": str(shared / f"data/mortality/{table}.csv")})


def test_k2204_agrees_with_pyliferisk(shared):
    rows = pd.read_csv(shared / "data/reference/k2204_pyliferisk.csv")
    computed = k2204(rows, str(shared / "data/mortality/dav2008t.csv"), 0.009)
    np.testing.assert_allclose(computed, rows[["bpv", "ppv"]], rtol=1e-11)


@pytest.mark.parametrize(
    "text", ["age,male,female\n0,0.5,0.25\n1,1,1\n2,1,1\n", "\ufeffAge;Male;Female\r\n0;0,5;0,25\r\n1;1;1\r\n;;\r\n"]
)
def test_without_interest_a_whole_life_insurance_is_worth_one(text):
    Path("q.csv").write_text(text, encoding="utf-8")
    values = PresentValues(period_rates("q.csv"), 0.0)
    life, age = np.array([0, 1]), np.array([0, 0])
    assert values.endowment(life, age, 50).tolist() == [1, 1]
    assert values.annuity(life, age, 50).tolist() == [1.5, 1.75]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("20,0.1,\n21,0.1,0.1", "line 2: female is not a number"),
        ("20,0.1,0.1\n21,n/a,0.1", "line 3: male is not a number"),
        ("20,0.1,0.1\n22,0.1,0.1", "rise by one"),
        ("20,1.5,0.1\n21,0.1,0.1", "outside 0 to 1"),
        ("21,0.1,0.1\n22,0.1,0.1\n23,0.1,0.1", "outside the mortality table"),
        ("19,0.1,0.1\n20,0.1,0.1\n21,0.1,0.1", "outside the mortality table"),
    ],
)
def test_a_gap_in_a_table_is_an_error_and_never_zero(rows, message):
    Path("q.csv").write_text(f"age,male,female\n{rows}\n")
    with pytest.raises(ValueError, match=message):
        k2204(pd.DataFrame({"sex": ["male"], "age": [20], "term": [4]}), "q.csv", 0.01)
