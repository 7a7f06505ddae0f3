import subprocess
import sys
from pathlib import Path

import pytest
from toys import ANNUITY, Toy

from gpmigrate.tariff import load_tariff


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("constraints", "constraint", "unknown key 'constraint'. Did you mean 'constraints'?"),
        ("min = 0", "minimum = 0", "unknown key 'inputs.start.minimum'"),
        ("abs =", "tol =", "unknown key 'outputs.worth.tol'"),
        ("<= 40", "<= 1", "domain is empty"),
        ("min = 0", "min = 30", "domain is empty"),
        ('["a", "b"]', "[]", "domain is empty"),
        ('["a", "b"]', '["a", "A"]', "twice"),
        ('["a", "b"]', '["a", 1]', "mixes text and numbers"),
        ('["a", "b"] }', '["a", "b"], aliases = { c = "d" } }', "not among the values"),
        ('["a", "b"] }', '["a", "b"], aliases = { A = "b" } }', "already means"),
        ("max = 24", "max = 24.5", "needs a step"),
        ("max = 24", "max = 24, step = 5", "miss max 24"),
        ("max = 24", "max = inf", "inputs.start"),
        ("{ abs = 2e-7, rel = 1e-6 }", "{}", "give a tolerance"),
        ("worth =", "Start =", "names two columns"),
        ("[outputs]", "[outputs", "not valid TOML"),
        ("legacy.py:price", "legacy.py", "a file or module and a function"),
        ("start + years <= 40", '__import__("os").getcwd() == 1', "is not allowed"),
        ("start + years <= 40", "start.real <= 40", "is not allowed"),
        ("start + years <= 40", "[x for x in (1,)] == start", "is not allowed"),
        ("start + years <= 40", "start + yaers <= 40", "Did you mean 'years'?"),
        ("start + years <= 40", "start + years", "not a condition"),
        ("start + years <= 40", "start = 40", "Cannot read the expression"),
        ("start + years <= 40", 'kind == "c"', "not a value of kind"),
        ("start + years <= 40", "kind < 1", "kind is text"),
        ("start + years <= 40", "-" * 900 + "start < 1", "more than 400 parts"),
        ("start + years <= 40", "start > 9 ** 9 ** 9 ** 9", "domain is empty"),
    ],
)
def test_a_bad_tariff_file_is_explained_and_starts_no_run(cli, old, new, message):
    toy = Toy(".", **ANNUITY)
    toy.path.write_text(toy.path.read_text().replace(old, new))
    outcome = cli("fit")
    assert outcome.code == 2
    assert message in outcome.err
    assert not Path("gpmigrate-run").exists()


def test_a_file_saved_on_windows_reads_the_same():
    toy = Toy(".", **ANNUITY)
    clean = toy.tariff
    toy.path.write_bytes(b"\xef\xbb\xbf" + toy.path.read_bytes().replace(b"\n", b"\r\n"))
    saved = toy.tariff
    assert (saved.calculator, saved.outputs) == (clean.calculator, clean.outputs)
    assert (saved.domain.inputs, saved.domain.count) == (clean.domain.inputs, clean.domain.count)


def test_names_and_values_match_in_any_letter_case():
    toy = Toy(".", **ANNUITY | {"constraints": ['KIND == "B"', "Start < 1"]})
    domain = load_tariff(toy.path).domain
    policies = [domain.record(levels) for levels in domain.enumerate()]
    assert policies == [{"kind": "b", "start": 0, "years": years} for years in range(2, 26)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", "k2205"], "Did you mean 'k2204'?"),
        (["fit", "--set", "intrest=0.01"], "Did you mean 'interest'?"),
        (["fit", "--set", "interest=0,01"], "must be a number"),
        (["fit", "--set", "interest"], "KEY=VALUE"),
        (["fit", "--model", "forest"], "no model 'forest'"),
        (["fit", "--hp", "pases=3"], "Did you mean 'passes'?"),
        (["fit", "--hp", "passes=0"], "greater than or equal to 1"),
        (["fit", "--device", "tpu"], "no device 'tpu'"),
        (["fit", "--seed", "-1"], "from 0 upwards"),
        (["migrate", "--budget", "-5"], "whole number of calculator calls"),
        (["migrate", "--budget", "500", "--acquisition", "varience"], "Did you mean 'variance'?"),
        (["refine", "--budget", "500"], "Start one with `gpmigrate fit`"),
    ],
)
def test_a_bad_option_is_explained_and_starts_no_run(cli, arguments, message):
    outcome = cli(*arguments)
    assert outcome.code == 2
    assert message in outcome.err
    assert not Path("gpmigrate-run").exists()


@pytest.mark.parametrize(
    "arguments", [["--help"], ["fit", "bad.toml"], ["migrate", "bad.toml", "--budget", "9"], ["status"]]
)
def test_help_tariff_errors_and_status_answer_before_torch_loads(savings, arguments):
    Path("bad.toml").write_text("colour = 1")
    command = [sys.executable, "-X", "importtime", "-m", "gpmigrate", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == (2 if "bad.toml" in arguments else 0)
    assert "typer" in result.stderr
    assert " torch" not in result.stderr


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (f"constraints = {['x > 0'] * 1_001}\n[inputs]\n", "over 1,000 constraints"),
        ("[inputs]\n" + "".join(f"y{i} = {{ min = 0, max = 1 }}\n" for i in range(40)), "limit of 40 entries"),
        (f"constraints = ['{'-' * 900}x > 0']\n[inputs]\n", "more than 400 parts"),
        (f"constraints = ['{'(' * 900}x{')' * 900}']\n[inputs]\n", "Cannot read the expression"),
        ("#" * 1_000_000 + "\n[inputs]\n", "over 1,000,000 bytes"),
    ],
    ids=["constraints", "inputs", "depth", "brackets", "bytes"],
)
def test_a_file_past_a_limit_is_refused(cli, lines, message):
    Path("tariff.toml").write_text(lines + "x = { min = 0, max = 9 }\n[outputs]\nz = { abs = 1 }")
    outcome = cli("fit")
    assert outcome.code == 2
    assert message in outcome.err
