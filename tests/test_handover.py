"""What an auditor is given: the reconciliation, `verify` and the report."""

import json
import shutil
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from toys import SAVINGS, Toy

import gpmigrate
from gpmigrate.run import Run

RUN = Path("gpmigrate-run")
NASTY = "<img src=x onerror=document.title='run'></script>"


@pytest.fixture(scope="module")
def _certified_folder(tmp_path_factory):
    outage = '\n        import os\n        if os.path.exists("outage"): raise OSError("the server is down")'
    toy = Toy(tmp_path_factory.mktemp("certified"), **SAVINGS | {"body": outage + SAVINGS["body"]})
    toy.path.write_text(f'name = "{NASTY}"\n' + toy.path.read_text().replace('"female"', f'"{NASTY}"'))
    assert gpmigrate.migrate(toy.path, budget=7_000, run=toy.folder / RUN).certified
    assert gpmigrate.certify(toy.labelled(50), run=toy.folder / RUN).certified
    return toy.folder


@pytest.fixture
def certified(_certified_folder, tmp_path):
    shutil.copytree(_certified_folder, tmp_path, dirs_exist_ok=True)
    return Toy.at(tmp_path)


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_the_reconciliation_has_every_contract_once(cli, savings, suffix):
    rows = savings.labelled(20).assign(contract=[f"{i:04}" for i in range(20)])
    rows.loc[3, "premium"] += 1
    rows.loc[5, "age"] = 99
    rows.to_parquet("in.parquet")
    for _ in range(2):  # the second time, the certificate is the earlier one
        Path(f"out.{suffix}").unlink(missing_ok=True)
        counts = json.loads(cli("certify", "--portfolio", "in.parquet", "--out", f"out.{suffix}", "--json").out)[
            "portfolio"
        ]
        reader = {"csv": pd.read_csv, "xlsx": partial(pd.read_excel, engine="openpyxl")}.get(suffix)
        out = reader(f"out.{suffix}", dtype={"contract": str}) if reader else pd.read_parquet("out.parquet")
        assert [counts[key] for key in ("read", "passed", "failed", "refused")] == [20, 18, 1, 1]
        assert out.contract.tolist() == rows.contract.tolist()
        assert out.status[out.status != "passed"].to_dict() == {3: "failed", 5: "refused"}
        assert out.premium_error[3] == pytest.approx(-1, abs=0.011)
        assert out.reason.dropna().tolist() == [
            "out of tolerance: premium_predicted is too low",
            "age is not a whole number from 18 to 40",
        ]
    assert len(gpmigrate.status().attempts) == 1
    assert cli("certify", "--portfolio", "in.parquet").code == 1
    assert len(pd.read_parquet("in-reconciliation.parquet")) == 20
    assert not any(b"0017" in path.read_bytes() for path in RUN.glob("certificates/*.parquet"))


def test_someone_elses_folder_is_used_without_running_or_changing_anything(cli, certified):
    certified.labelled(5).to_csv("in.csv", index=False)
    Path("legacy.py").unlink()
    for name in ("gpmigrate-run/legacy.py", "gpmigrate-run/sitecustomize.py"):
        Path(name).write_text("open('ran', 'w')")
    for command in ("predict in.csv --out out.csv", "report --out r.html", "export --out m.onnx", "verify"):
        assert cli(*command.split()).code == 0
    assert not Path("ran").exists()
    assert [found["scope"] for found in gpmigrate.verify().certificates] == ["sampled", "portfolio"]


def test_any_changed_byte_fails_verification(certified):
    files = [path for path in RUN.rglob("*") if path.is_file() and path.name not in (".lock", "report.html")]
    assert len(files) == 12
    for path in files:
        content = path.read_bytes()
        flipped = [
            content[:i] + bytes([content[i] ^ 1]) + content[i + 1 :] for i in (0, len(content) // 2, len(content) - 1)
        ]
        for changed in (*flipped, content + b" ", None):
            path.unlink() if changed is None else path.write_bytes(changed)
            assert not gpmigrate.verify().verified, path
        path.write_bytes(content)
    assert gpmigrate.verify().certified


def edit(name, change):
    content = json.loads((RUN / name).read_text())
    change(content)
    (RUN / name).write_text(json.dumps(content))


def change_an_answer():
    with closing(sqlite3.connect(RUN / "ledger.sqlite")) as db, db:
        db.execute("UPDATE policies SET outputs = '[1.0]' WHERE id = 900")


@pytest.mark.parametrize(
    ("forge", "fault"),
    [
        (change_an_answer, "answers that the ledger does not hold"),
        (lambda: edit("certificates/001.json", lambda c: c.update(checked=10**6)), "misstates its counts"),
        (
            lambda: edit("certificates/001.json", lambda c: c["outputs"]["premium"].update(max_abs_error=5)),
            "misstates the errors",
        ),
        (lambda: edit("attempts.json", lambda log: log["attempts"][0].update(draws=10)), "draw that is too small"),
        (lambda: edit("run.json", lambda setup: setup.update(seed=5)), "lacks answers for its draw"),
        (lambda: edit("run.json", lambda setup: setup["parameter_files"].update(a="b")), "another parameters"),
    ],
)
def test_a_forgery_with_a_fresh_seal_is_found_by_recomputing(cli, certified, forge, fault):
    forge()
    (RUN / "seal.json").unlink()
    with Run.lock(RUN):
        pass
    outcome = cli("verify")
    assert outcome.code == 1
    assert fault in outcome.out
    gpmigrate.report("report.html")
    page = Path("report.html").read_text(encoding="utf-8")
    assert "Not verified" in page
    assert "verdict certified" not in page


def test_a_run_without_a_certificate_is_reported_as_such(cli, savings):
    assert "no certificate to verify" in cli("verify").out
    assert cli("report", "--out", "r.html", "--axes", "sex,AMOUNT").code == 0
    assert "Nothing is proved" in Path("r.html").read_text(encoding="utf-8")
    assert "no input 'ages'" in cli("report", "--out", "r.html", "--axes", "ages,term").err


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_the_report_draws_offline_in_a_browser_and_users_text_stays_text(certified):
    gpmigrate.report("report.html", axes=["sex", "term"])
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page(offline=True)
        errors, requests = [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(Path("report.html").resolve().as_uri())
        page.wait_for_function("document.querySelectorAll('figure .plot-container').length == 6")
        assert page.title() == f"{NASTY}: migration report"
        assert page.locator("h1 + .verdict").inner_text().startswith("Certified: the whole domain, sampled")
        assert NASTY in page.locator(".xtick").all_text_contents()
        assert (page.locator("img").count(), page.locator(".hm image").count()) == (0, 3)
        assert len(page.pdf()) > 10_000
    assert not errors
    assert [url for url in requests if not url.startswith(("file:", "data:", "blob:"))] == []


def test_a_later_command_does_not_seal_a_change_in(certified):
    content = (RUN / "model.json").read_bytes()
    (RUN / "model.json").write_bytes(content + b" ")
    gpmigrate.certify()
    assert gpmigrate.verify().faults == ["model.json has changed."]
    (RUN / "model.json").write_bytes(content)
    assert gpmigrate.verify().certified


def test_an_outage_during_a_small_portfolio_revokes_no_certificate(certified):
    contracts = certified.labelled(2, seed=77).drop(columns="premium")
    Path("outage").touch()
    with pytest.raises(gpmigrate.CalculatorError, match="server is down"):
        gpmigrate.certify(contracts)
    assert gpmigrate.status().certified
