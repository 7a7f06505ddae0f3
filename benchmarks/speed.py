"""Times every command, from the shell and from Python, on a small and a large job; and the peers at equal calls."""

import multiprocessing
import subprocess
import sys
import tempfile
import time
import timeit
from contextlib import chdir, suppress
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import peers
from common import command, parser, source_and_parameters, truth_of

import gpmigrate
from gpmigrate.benchmarking.datasets import some_policies
from gpmigrate.run import Run
from gpmigrate.tariff import load_tariff

JOBS = {"small": ("k2204", 800, 1_000), "large": ("klv", 4_000, 1_000_000)}  # the tariff, its calls, portfolio rows
PROJECT_ROWS = 100_000  # portfolio.py times a million, on 20 tariffs


def labelled(tariff, levels):
    return pd.DataFrame(
        tariff.domain.native(levels) | dict(zip(tariff.outputs, truth_of(tariff, levels).T, strict=True))
    )


def timed(function, *arguments, **options):
    started = time.perf_counter()
    with suppress(gpmigrate.WaitingError):
        function(*arguments, **options)
    return time.perf_counter() - started


def steps(name, calls, outputs):
    """Each command's words, and the same call in Python."""
    yield "models", lambda: gpmigrate.models()
    yield (
        f"init d.toml --from ../rows.csv --outputs {','.join(outputs)}",
        lambda: gpmigrate.init("d.toml", data="../rows.csv", outputs=outputs),
    )
    yield f"fit {name}", lambda: gpmigrate.fit(name)
    yield f"refine --budget {calls}", lambda: gpmigrate.refine(calls)
    yield "certify", lambda: gpmigrate.certify()
    # Before the portfolio, since an export is tried on every policy that a certificate rests on.
    for form in ("m.onnx", "m.py", "m.xlsx", "tables"):
        yield f"export --out {form}", partial(gpmigrate.export, form)
    yield "compare m.py:price --budget 200", lambda: gpmigrate.compare("m.py:price", budget=200)
    yield "certify --portfolio ../rows.csv --out r.csv", lambda: gpmigrate.certify("../rows.csv", out="r.csv")
    yield "predict ../rows.csv --out p.csv", lambda: gpmigrate.predict_file("../rows.csv", "p.csv")
    yield "predict ../one.csv --out o.csv", lambda: gpmigrate.predict_file("../one.csv", "o.csv")
    yield "status", lambda: gpmigrate.status()
    yield "explain", lambda: gpmigrate.explain()
    yield "verify", lambda: gpmigrate.verify()
    yield "report --out r.html", lambda: gpmigrate.report("r.html")
    yield "withdraw LAST --reason timing", lambda: gpmigrate.withdraw(portfolio_number("."), "timing")
    project = {"project": "project.toml"}
    yield (
        "certify --project project.toml --portfolio ../coded.csv --out r.csv",
        lambda: gpmigrate.certify("../coded.csv", out="r.csv", **project),
    )
    yield (
        "predict ../coded.csv --project project.toml --out p.csv",
        lambda: gpmigrate.predict_file("../coded.csv", "p.csv", **project),
    )
    yield (
        "compare --project project.toml --portfolio ../coded.csv",
        lambda: gpmigrate.compare(portfolio="../coded.csv", **project),
    )
    yield "status --project project.toml", lambda: gpmigrate.status(**project)
    yield "verify --project project.toml", lambda: gpmigrate.verify(**project)
    yield "report --project project.toml --out p.html", lambda: gpmigrate.report("p.html", **project)
    if name != JOBS["small"][0]:
        return  # the rest does not grow with the portfolio, and `migrate` repeats the above
    yield f"migrate {name} --budget 400 --run m", lambda: gpmigrate.migrate(name, budget=400, run="m")
    yield f"benchmark {name} --models gp,rf --folds 1", lambda: gpmigrate.benchmark(name, models=["gp", "rf"], folds=1)
    yield "init e/tariff.toml", lambda: gpmigrate.init("e/tariff.toml")
    yield "fit e/tariff.toml --run e/run", lambda: gpmigrate.fit("e/tariff.toml", run="e/run")
    for folder in ("shell", "python"):
        with Path(folder, "e/calculator.py").open("a", encoding="utf-8") as file:
            file.write("# An edit.\n")
    yield "unchanged --reason timing --run e/run", lambda: gpmigrate.unchanged("timing", run="e/run")
    yield "fit ../batch.toml --run b", lambda: gpmigrate.fit("../batch.toml", run="b")
    yield "ask --out a.csv --run b", lambda: gpmigrate.ask("a.csv", run="b")
    yield "tell ../answers.csv --run b", lambda: gpmigrate.tell("../answers.csv", run="b")


def portfolio_number(folder):
    return gpmigrate.status(Path(folder, "gpmigrate-run")).portfolios[-1].number


def start_up():
    """`predict` on one policy, against merely importing torch and pandas. Each is the best of five, taken in turns."""
    programs = ["-m", "gpmigrate", "predict", "../one.csv", "--out", "o.csv"], ["-c", "import torch, pandas"]
    options = {"cwd": "shell", "capture_output": True, "check": True}
    turns = [[timed(subprocess.run, [sys.executable, *words], **options) for words in programs] for _ in range(5)]
    own, imports = np.min(turns, axis=0)
    print(f"  predict on one policy: {own:.2f} s, which is {own / imports:.2f} of importing torch and pandas")


def commands(name, calls, rows, _):
    tariff = load_tariff(name)
    table = labelled(tariff, tariff.domain.sample(rows, np.random.default_rng(0)))
    table.to_csv("rows.csv", index=False)
    table[:1].to_csv("one.csv", index=False)
    table[:PROJECT_ROWS].assign(tariff=name).to_csv("coded.csv", index_label="contract")
    Path("batch.toml").write_text(
        tariff.text.replace(f'python = "{tariff.calculator.python}"', "batch = true"), "utf-8"
    )
    for folder in ("shell", "python"):
        Path(folder, "e").mkdir(parents=True)
        entry = f'tariffs.{name} = {{ run = "gpmigrate-run", new = "m.py:price" }}'
        Path(folder, "project.toml").write_text(f'tariff_column = "tariff"\n{entry}', "utf-8")
    for words, call in steps(name, calls, list(tariff.outputs)):
        if words.startswith("tell"):
            labelled(tariff, Run(Path("shell/b")).ledger.outstanding()).to_csv("answers.csv", index=False)
        if words.startswith("withdraw"):
            words = words.replace("LAST", str(portfolio_number("shell")))
        seconds, gigabytes, _ = command(*words.split(), cwd="shell")
        with chdir("python"):
            print(
                f"  {words[:48]:<48} shell {seconds:6.1f} s, {gigabytes:.2f} GB; Python {timed(call):6.2f} s",
                flush=True,
            )
    start_up()
    session, policy = (
        onnxruntime.InferenceSession("shell/m.onnx"),
        tariff.domain.native(tariff.domain.sample(1, np.random.default_rng(0))),
    )
    feed = {key: value if value.dtype == object else value.astype(float) for key, value in policy.items()}
    times = timeit.repeat(lambda: session.run(None, feed), number=1, repeat=999)
    print(f"  one policy through ONNX: {np.median(times) * 1e3:.2f} ms")


def figures(learning, predicting, worst):
    return f"{learning:.1f} s, predicting {predicting:.3f} s, worst error {worst:.3g} tolerances"


def against_peers(name, calls, _, options):
    """A peer runs in a process of its own, and is stopped once it has taken `--patience` times as long."""
    source, parameters = source_and_parameters(name, options.tables)
    tariff = load_tariff(source, parameters)
    test, calls = some_policies(tariff.domain, 20_000, 1), min(calls, options.most_calls)
    rows = labelled(tariff, test)
    gpmigrate.fit(source, run="warm", budget=50)  # so that no side pays for its imports
    seconds = {
        "loop": timed(gpmigrate.fit, source, parameters=parameters, run="loop")
        + timed(gpmigrate.refine, calls, run="loop")
    }
    asked, (first, *rounds) = (
        Run(Path("loop")).ledger.learned().levels,
        [r.answers for r in gpmigrate.status("loop").rounds],
    )
    seconds["data"] = timed(gpmigrate.fit, source, parameters=parameters, data=labelled(tariff, asked), run="data")
    for job, levels, sizes in (("loop", asked[:first], rounds), ("data", asked, [])):
        model = gpmigrate.load(job)
        predicting, predicted = (
            timed(model.predict, rows),
            model.predict(rows)[[f"{n}_predicted" for n in tariff.outputs]],
        )
        worst = tariff.excess(predicted.to_numpy(), rows[list(tariff.outputs)].to_numpy()).max()
        print(f"  {job}, {len(asked):,} answers\n    ours: {figures(seconds[job], predicting, worst)}")
        for peer in peers.PEERS:
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                pool.apply(peers.learn, (peer, tariff, asked[:20], [], test[:9]))
                try:
                    own = pool.apply_async(peers.learn, (peer, tariff, levels, sizes, test)).get(
                        options.patience * seconds[job] + 30
                    )
                    print(f"    {peer}: {figures(*own)}; {own[0] / seconds[job]:.1f} times as long")
                except multiprocessing.TimeoutError:
                    print(f"    {peer}: stopped after {options.patience * seconds[job] + 30:.0f} s", flush=True)


def main():
    parts = {"commands": commands, "peers": against_peers}
    arguments = parser(__doc__)
    arguments.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    arguments.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    arguments.add_argument(
        "--most-calls", type=int, default=1_500, help="for the peers, whose time grows with the cube"
    )
    arguments.add_argument("--patience", type=float, default=5)
    options = arguments.parse_args()
    options.tables = options.tables and options.tables.resolve()
    for part in options.parts:
        for job in options.jobs:
            print(f"{part}, {job}: {JOBS[job][0]}", flush=True)
            with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
                parts[part](*JOBS[job], options)


if __name__ == "__main__":
    main()
