"""A workbook as the calculator gives Excel's answers, or is refused by naming the cell."""

import json
import runpy
import shutil
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
import xlsxwriter
from toys import EXAMPLES, fresh_policies, worst_excess

import gpmigrate
from gpmigrate.calculators.base import ChunkError
from gpmigrate.calculators.kinds import load_calculator
from gpmigrate.calculators.wiring import Wiring
from gpmigrate.calculators.workbook import WorkbookFunction
from gpmigrate.storage import file_sha256
from gpmigrate.tariff import load_tariff

EXAMPLE = runpy.run_path(str(EXAMPLES / "workbook" / "make_workbook.py"))
INPUTS = 'x = { min = 1, max = 4 }\nkind = { values = ["a", "01", "=1+1"] }'


def workbook(formula="=x*10", saved=20, more=None, *, calculator="", inputs=INPUTS, tail="", path="old.xlsx"):
    """Saved with x = 2 in B1 and kind = "a" in B2. The result is B3, and D1:E4 is a table."""
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet("Tarif 94")
        sheet.write_column("A1", ["Alter", "Art", "Beitrag"])
        sheet.write_column("B1", [2, "a"])
        sheet.write_column("D1", [1, 2, 3, 4])
        sheet.write_column("E1", [10, 20, 30, 40])
        sheet.write_formula("B3", formula, None, saved)
        for row, name in enumerate(["x", "Kind", "worth"], 1):
            book.define_name(name, f"='Tarif 94'!$B${row}")
        if more:
            more(book, sheet)
    sections = f"[inputs]\n{inputs}\n[outputs]\nworth = {{ abs = 1e-6 }}\n{tail}"
    Path("tariff.toml").write_text(f'[calculator]\nworkbook = "{path}"\n{calculator}\n{sections}')


def rewrite(old, new, path="old.xlsx"):
    """What only Excel would write."""
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    assert any(old in part for part in parts.values())
    with zipfile.ZipFile(path, "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, part.replace(old, new))


def priced(x=(1, 2, 3, 4), kind="a", **parameters):
    tariff = load_tariff("tariff.toml", parameters)
    function = WorkbookFunction(Path(tariff.calculator.workbook), Wiring.of(tariff), tariff.parameters)
    return function(pd.DataFrame({"x": x, "kind": kind})).worth.tolist()


def refusal():
    with pytest.raises(gpmigrate.InputError) as error:
        priced()
    return str(error.value)


def with_cell(address, formula, saved=0):
    return lambda _, sheet: sheet.write_formula(address, formula, None, saved)


def with_name(meaning):
    return lambda book, _: book.define_name("rate", meaning)


def test_commutation_columns_are_learned_and_certified_through_the_three_commands(cli):
    EXAMPLE["write"]("Rechner.xlsx")
    shutil.copy(EXAMPLES / "workbook" / "tariff.toml", ".")
    assert [cli(*command.split()).code for command in ("fit", "refine --budget 10000", "certify")] == [0, 0, 0]
    assert gpmigrate.status().certificate.hashes["calculator_files"] == {
        "Rechner.xlsx": file_sha256(Path("Rechner.xlsx"))
    }
    policies = fresh_policies(load_tariff("tariff.toml"), 500)
    policies[["premium", "instalment"]] = [EXAMPLE["by_summation"](**one) for one in policies.to_dict("records")]
    assert worst_excess(policies) <= 1


@pytest.mark.parametrize(
    ("formula", "more"),
    [
        ("=VLOOKUP(x,D:E,2,FALSE)", None),
        ("=G1", with_cell("G1", "=B1*10", 777)),
        ("=OFFSET(F1,0,1)", with_cell("G1", "=B1*10", 777)),
        ('=INDIRECT("G"&1)', with_cell("G1", "=B1*10", 777)),
        ("=G2", lambda _, sheet: sheet.write_array_formula("G1:G4", "{=D1:D4*x*5}", None, 777)),
        ("=INDEX(rate,x)", with_name("='Tarif 94'!$E$1:$E$4")),
        ("=x*SUMPRODUCT(ABS(rate))/10", with_name("='Tarif 94'!$E$1:$E$4")),
        ("=_xlfn.LET(_xlpm.a,x,_xlpm.a*10)", None),
        (
            "=x*SUM(T[v])",
            lambda _, sheet: sheet.add_table("G1:G2", {"name": "T", "columns": [{"header": "v"}], "data": [[10]]}),
        ),
        ("=x*10", with_cell("G1", "=act_Dx(x)+TODAY()", 5)),  # which no output needs
    ],
)
def test_every_answer_is_computed_and_none_is_a_saved_value(formula, more):
    workbook(formula, more=more)
    assert priced() == [10, 20, 30, 40]


@pytest.mark.parametrize(
    ("formula", "more", "message"),
    [
        ("=G1", with_cell("G1", "=act_Dx(x)", 20), "'Tarif 94'!G1 of old.xlsx uses the function act_Dx"),
        ("=IFERROR(act_Dx(x),20)", None, "'Tarif 94'!B3 of old.xlsx uses the function act_Dx"),
        ("=IF(x=2,20,SUM(G:G))", with_cell("G9", "=_xll.Qx(x)"), "!G9 of old.xlsx uses the function _xll.Qx"),
        ("=IF(x=2,20,OFFSET(F1,0,1))", with_cell("G1", "=Qx(x)"), "!G1 of old.xlsx uses the function Qx"),
        ("=IF(x=2,20,AGGREGATE(9,0,E1:E4))", None, "uses the function AGGREGATE"),
        ("=x*10+0*TODAY()", None, "uses TODAY()"),
        ("=IFERROR([1]Tafel!A1,20)", None, "[1]Tafel!A1 from another workbook"),
        ("=IFERROR(SUM(E2:INDEX(E1:E4,x)),20)", None, "a range that a function begins or ends"),
        ("=IFERROR(x*rate,20)", with_name("=10"), "the name rate for 10"),
        ("=rate", with_name("='Tarif 94'!$E2"), "the name rate for"),
        ("=IFERROR(missing,20)", None, "the reference missing"),
        ("=IF(x=2,20,SUM(IF(x=1,D1:D4,E1:E4)))", None, "a range in place of one value"),
        ("=IF(x=2,20,SUMPRODUCT(ABS(E1:E4)))", None, "a range in place of one value"),
        ("=IF(x=2,20,SUM(IF(x=1,INDEX(D1:E4,0,2),0)))", None, "a range in place of one value"),
        ('=IFERROR(INDIRECT("x")*10,20)', None, "INDIRECT beside IFERROR"),
        ("=IFERROR(G1,20)", with_cell("G1", "=G1/2+x"), "!G1 of old.xlsx uses a circular reference"),
        ("=IFERROR(G1,20)", with_cell("G1", "=x+*2"), "!G1 of old.xlsx uses the formula =x+*2"),
        ("=x*11", None, "!B3 of old.xlsx was saved as 20, and its saved inputs give 22.0"),
        ("=x/0", None, "was saved as 20, and its saved inputs give '#DIV/0!'"),
        ("=x*10", lambda _, sheet: sheet.write("B3", 20), "!B3 of old.xlsx holds no formula"),
        ("=x*10", with_cell("B1", "=1+1", 2), "!B1 of old.xlsx holds a formula"),
        ("=x*10", with_cell("B3", "=x*10", ""), "saved with no result"),
        ("=x*10", lambda _, sheet: sheet.write("B2", "m"), "holds 'm', and the tariff file would enter 'kind' as 'a'"),
        (
            "=x*10",
            lambda _, sheet: sheet.write_string("B1", "2"),
            "holds '2', and the tariff file would enter 'x' as 1",
        ),
    ],
)
def test_what_the_engine_might_get_wrong_is_refused_by_its_cell(formula, more, message):
    workbook(formula, more=more)
    assert message in refusal()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b' fullCalcOnLoad="1"', b"", "!G1 of old.xlsx was saved as 7, and its saved inputs give 6.0"),
        (b'fullCalcOnLoad="1"', b'fullPrecision="0"', "precision as displayed"),
        (b"<f>x*3</f>", b'<f t="dataTable" ref="G1:G2" r1="B1"/>', "!G1 of old.xlsx uses a data table"),
    ],
)
def test_what_excel_has_saved_is_held_against_the_engine(old, new, message):
    workbook("=IF(x=2,20,G1)", more=with_cell("G1", "=x*3", 7))
    rewrite(old, new)
    assert message in refusal()


def test_an_input_that_only_a_macro_could_read_is_refused():
    workbook(path="old.xlsm")
    assert priced() == [10, 20, 30, 40]
    with zipfile.ZipFile("old.xlsm", "a") as archive:
        archive.writestr("xl/vbaProject.bin", b"")
    assert "No output of old.xlsm depends on 'Tarif 94'!B2" in refusal()
    workbook("=x*10*LEN(kind)", path="old.xlsm")
    with zipfile.ZipFile("old.xlsm", "a") as archive:
        archive.writestr("xl/vbaProject.bin", b"")
    assert priced() == [10, 20, 30, 40]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("{ x = \"'Tarif 94'!D1\" }", "No output of old.xlsx depends on 'Tarif 94'!D1"),
        ('{ x = "Tarif 95!B1" }', "Did you mean 'Tarif 94'?"),
        ('{ worth = "wroth" }', "Did you mean 'worth'?"),
        ('{ x = "Tarif 94!B1:B2" }', "is neither one cell"),
        ('{ kind = "x" }', "would both be entered in 'Tarif 94'!B1"),
        ('{ y = "x" }', "'y' under cells is no input, output or parameter"),
    ],
)
def test_a_wrong_cell_is_named(cells, message):
    workbook(calculator=f"cells = {cells}")
    assert message in refusal()


def test_text_stays_text():
    workbook("=IF(ISTEXT(kind),x*10*LEN(kind),-1)")
    assert priced(1, ["a", "01", "=1+1"]) == [10, 20, 40]


@pytest.mark.parametrize("result", ["1/0", "NA()", '"12"', '""', "TRUE"])
def test_an_error_or_a_text_is_a_rejection_and_leaves_no_trace(result):
    workbook(f"=IF(x=3,{result},x*10)")
    np.testing.assert_array_equal(priced(), [10, 20, np.nan, 40])


def test_a_parameter_is_entered_after_the_saved_result_has_come_back():
    workbook("=x*E1", calculator='cells = { rate = "Tarif 94!E1" }', tail="[parameters]\nrate = 5")
    assert (priced([2]), priced([2], rate=7)) == ([10], [14])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda: workbook("=act_Dx(x)"), "uses the function act_Dx"),
        (lambda: Path("old.xlsx").write_text("a;b"), "Save it anew as xlsx"),
        (lambda: Path("old.xlsx").unlink(), "There is no workbook"),
    ],
)
def test_a_refused_workbook_is_bad_input_and_costs_nothing(cli, spoil, message):
    workbook()
    spoil()
    outcome = cli("fit")
    assert (outcome.code, gpmigrate.status().calls["total"]) == (2, 0)
    assert message in " ".join(outcome.err.split())


def test_a_missing_extra_is_named(cli, monkeypatch):
    workbook()
    monkeypatch.setattr("gpmigrate.errors.find_spec", lambda name: name != "ironcalc")
    for command in ("fit", "init new.toml --from old.xlsx"):
        outcome = cli(*command.split())
        assert (outcome.code, 'pip install ".[workbook]"' in outcome.err) == (2, True)


@pytest.mark.parametrize(("mishap", "message"), [("kill", "was ended by|exited"), ("suspend", "timeout")])
def test_a_crash_or_a_hang_of_the_engine_fails_one_chunk(mishap, message):
    workbook()
    levels = np.array([[2, 0]])
    with closing(load_calculator(load_tariff("tariff.toml"))) as calculator:
        getattr(psutil.Process(calculator._process._tree.root.pid), mishap)()
        calculator._timeout = 0.3
        with pytest.raises(ChunkError, match=message):
            calculator(levels)
        calculator._timeout = 600
        assert calculator(levels).tolist() == [[30]]


def test_init_drafts_the_example_from_its_names_and_validations(cli):
    Path("old").mkdir()
    EXAMPLE["write"]("old/Rechner.xlsx")
    assert "gpmigrate migrate" in cli("init", "--from", "old/Rechner.xlsx").out
    drafted, written = load_tariff("tariff.toml"), load_tariff(EXAMPLES / "workbook" / "tariff.toml")
    assert (drafted.domain.names, drafted.outputs) == (written.domain.names, written.outputs)
    assert [spec.model_dump() for spec in drafted.domain.inputs] == [s.model_dump() for s in written.domain.inputs]
    levels = drafted.domain.sample(200, np.random.default_rng(0))
    with closing(load_calculator(drafted)) as calculator:
        assert calculator(levels).tolist() == [
            list(EXAMPLE["by_summation"](**drafted.domain.record(p))) for p in levels
        ]


@pytest.mark.parametrize("outputs", [[], ["--outputs", "Tarif 94!B3"]])
def test_init_takes_labels_where_there_are_no_names(cli, outputs):
    workbook("=ROUND(B1*10,2)*LEN(B2)")
    rewrite(b"definedName", b"nothing")
    assert json.loads(cli("init", "new.toml", "--from", "old.xlsx", *outputs, "--json").out) == {
        "written": ["new.toml"],
        "remarks": [],
    }
    drafted = load_tariff("new.toml")
    assert drafted.calculator.cells == {"Alter": "'Tarif 94'!B1", "Art": "'Tarif 94'!B2", "Beitrag": "'Tarif 94'!B3"}
    assert ([spec.values for spec in drafted.domain.inputs], drafted.outputs["Beitrag"].round) == ([[2], ["a"]], None)


def test_init_still_takes_a_workbook_of_priced_policies_for_rows(cli):
    pd.DataFrame({"age": range(40), "premium": range(40)}).to_excel("rows.xlsx", index=False)
    assert "name the output columns" in " ".join(cli("init", "--from", "rows.xlsx").err.split())
    assert "--data rows.xlsx" in cli("init", "--from", "rows.xlsx", "--outputs", "premium").out
