"""Everything that knows about the run formats 1 and 2.

The upgraded files are made in a folder of their own. A command that only reads takes them from there. One that
writes moves them in first. An old model's files never change, since its certificates name their hash: its state is
converted each time that it is loaded.
"""

import json
import shutil
import tempfile
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from gpmigrate.arrays import Floats
from gpmigrate.errors import InputError
from gpmigrate.run.database import Database
from gpmigrate.run.ledger import Ledger
from gpmigrate.run.seal import carry_seal
from gpmigrate.run.sources import Origin
from gpmigrate.storage import file_sha256, replacing
from gpmigrate.tariff import Input, Tariff
from gpmigrate.tariff.axes import Axis

FORMAT = 3

_SETUP, _LEDGER = "run.json", "ledger.sqlite"
_UNFINISHED, _FINISHED = ".upgrading", ".upgraded"


class Upgrade:
    """Of one run folder. For one of the present format there is nothing to do."""

    def __init__(self, folder: Path, format_: int, tariff: Callable[[], Tariff]) -> None:
        self._folder, self._format, self._tariff = folder, format_, tariff

    def _is_needed(self) -> bool:
        """The folder is asked each time, since a lock that is taken later upgrades it."""
        return self._format < FORMAT and _read(self._folder / _SETUP)["format"] < FORMAT

    def folders(self) -> list[Path]:
        """Where the run's files are. Those of a later folder take the place of an earlier one's."""
        if not self._is_needed():
            return [self._folder]
        return [self._folder, self._folder / _FINISHED if (self._folder / _FINISHED).is_dir() else self._temporary]

    @cached_property
    def _temporary(self) -> Path:
        changes = Path(tempfile.mkdtemp(prefix="gpmigrate-"))
        weakref.finalize(self, shutil.rmtree, changes, ignore_errors=True)
        try:
            self._prepare(changes)
        except InputError:  # a model is served in spite of a damaged ledger, and whoever opens that meets the error
            shutil.rmtree(changes)
        return changes

    def in_place(self) -> None:
        """The caller holds the lock. A rename makes the upgrade count, and after a crash the moves are repeated."""
        unfinished, finished = self._folder / _UNFINISHED, self._folder / _FINISHED
        if self._is_needed() and not finished.is_dir():
            shutil.rmtree(unfinished, ignore_errors=True)
            unfinished.mkdir()
            self._prepare(unfinished)
            unfinished.rename(finished)
        if finished.is_dir():
            for path in sorted(filter(Path.is_file, finished.rglob("*")), key=lambda path: path.name == _SETUP):
                path.replace(self._folder / path.relative_to(finished))
            shutil.rmtree(finished)

    def _prepare(self, changes: Path) -> None:
        if (self._folder / _LEDGER).exists():
            # A damaged ledger is named by its own path.
            Database(lambda: self._folder / _LEDGER).number("SELECT count(outputs) FROM policies")
            ledger = Ledger(lambda: changes / _LEDGER, self._tariff())
            ledger.database.create()
            ledger.database.copy_from(self._folder / _LEDGER)
            self._name_sources(ledger)
            for path in self._folder.glob("certificates/[0-9]*.json"):
                with suppress(ValueError, LookupError, TypeError):  # a damaged one is named where it is read
                    self._add_evidence(path, ledger, changes / "certificates")
        _write(changes / _SETUP, _read(self._folder / _SETUP) | {"format": FORMAT})
        carry_seal(self._folder, changes, had_seal=self._format > 1)

    def _name_sources(self, ledger: Ledger) -> None:
        """An answer that cost no call came from the labelled file. The others' calculator has no fingerprint."""
        with ledger.database.transaction() as db:
            db.execute("UPDATE policies SET paid = 1 WHERE calls > 0 AND outputs NOT NULL")
        if digest := _read(self._folder / _SETUP).get("data_sha256"):
            labelled = ledger.sources.add(Origin(kind="labelled", lineage=1, sha256=digest, name="the labelled file"))
            with ledger.database.transaction() as db:
                db.execute("UPDATE policies SET source = ? WHERE calls = 0 AND outputs NOT NULL", [labelled])

    def _add_evidence(self, path: Path, ledger: Ledger, into: Path) -> None:
        """In format 1 the ledger was a certificate's only evidence, and a portfolio's was not kept."""
        certificate = _read(path)
        hashes = certificate["hashes"]
        if "evidence" in hashes or certificate["scope"] == "portfolio" or hashes["answers"] != ledger.sha256():
            return

        import pyarrow as pa
        import pyarrow.parquet as pq

        tariff, (levels, truth), evidence = self._tariff(), ledger.answers(), into / f"{path.stem}.parquet"
        names = [*(f"level:{name}" for name in tariff.domain.names), *(f"true:{name}" for name in tariff.outputs)]
        into.mkdir(exist_ok=True)
        with replacing(evidence) as temporary:
            pq.write_table(pa.table([*levels.T, *truth.T], names=names), temporary)
        hashes["evidence"] = file_sha256(evidence)
        _write(into / path.name, certificate)


def _read(path: Path) -> Any:
    return json.loads(path.read_bytes())


def _write(path: Path, data: Any) -> None:
    with replacing(path) as temporary:
        temporary.write_text(json.dumps(data, indent=1), encoding="utf-8")


def learner_state(
    format_: int, model: str, tariff: Tariff, data: dict[str, Any], arrays: Mapping[str, np.ndarray]
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """A stored model's state in the present format. Only that of `auto` has changed."""
    if format_ >= FORMAT or model != "auto":
        return data, dict(arrays)
    outputs = {str(index): _output(tariff, index, own) for index, own in enumerate(data["outputs"])}
    renamed = {name.replace("/fallback/", "/gp/"): array for name, array in arrays.items()}
    return {"order": list(range(len(outputs))), "families": {}, **outputs}, renamed


def _output(tariff: Tariff, index: int, data: dict[str, Any]) -> dict[str, Any]:
    amounts = [column for column, spec in enumerate(tariff.domain.inputs) if spec.size > 1 and _is_amount(spec)]
    ingredients: list[dict[str, Any]] = [{"axis": Axis(((column, 1),)).to_json()} for column in amounts]
    ingredients += [{"reference": [name, "unrounded"]} for name in list(tariff.outputs)[:index]]
    contest: dict[str, Any] = {"learners": [], "ranked": [], "last_challenge": [0, 1e300, False], "defeats": {}}
    if smooth := data.get("smooth"):
        dimensions = [_dimension(tariff, entry) for entry in smooth["dimensions"]]
        ratio = {"dimensions": dimensions, "fit": smooth["ratio"], "last_rivalry": smooth["last_contest"][0]}
        learners = [[["ratio", ""], ratio | {"defeats": smooth["defeats"]}]]
        if gp := smooth.get("fallback"):
            grids = [_dimension(tariff, {"axis": axis})[3] for axis in gp["rough"]]
            rough = [[axis, grid[0], grid[-1] - grid[0]] for axis, grid in zip(gp["rough"], grids, strict=True)]
            learners.append([["gp", ""], gp | {"rough": rough}])
        contest = {
            "learners": learners,
            "ranked": [entrant for entrant, _ in reversed(learners)],
            "last_challenge": [*smooth["last_contest"], False],
            "defeats": {"gp": smooth["defeats"].get("gp", 0)},
        }
    return data | {
        "regimes": data["regimes"] | {"ingredients": ingredients, "limited": [], "rivals": []},
        "contest": contest,
    }


# The old formats stored only each dimension's axis. What follows is how they chose its functions: never change it.
_MAX_TABLE = 600
_BAND_STARTS = (1, 2, 3, 4, 6, 9, 14, 22, 34, 54, 90, 150, 250, 400)
_CONTINUOUS_STARTS = [1, 2, 3, 4, 6, 9, 14]


def _is_amount(spec: Input) -> bool:
    least, greatest = spec.numbers(np.array([0, spec.size - 1]))
    return bool(not spec.is_text and least >= 0 and greatest >= max(_MAX_TABLE, 2 * least))


def _dimension(tariff: Tariff, entry: dict[str, Any]) -> list[Any]:
    """Its source, functions, bands and grid, and whether it is centred."""
    if "output" in entry:
        return [
            {"reference": [list(tariff.outputs)[entry["output"]], "rate"]},
            "continuous",
            [1, 2],
            entry["span"],
            False,
        ]
    return [entry, *_along(tariff, Axis.from_json(entry["axis"]))]


def _along(tariff: Tariff, axis: Axis) -> list[Any]:
    domain = tariff.domain
    if axis.is_condition:
        return ["step", [1, 2], [0.0, 1.0], False]
    if axis.hint:
        rng = np.random.default_rng(0)
        probe = np.vstack([domain.sample(10_000, rng), domain.edges(10_000, rng)])
        grid = np.unique(axis.values(tariff, probe).round(9))
        return _tabled("polynomials", grid) if len(grid) <= _MAX_TABLE else _continuous(grid[0], grid[-1], True)
    least, greatest = domain.span(dict(axis.weights))
    if axis.column is None:
        return _tabled("polynomials", np.arange(least, greatest + 1))
    spec = domain.inputs[axis.column]
    if spec.size > _MAX_TABLE and not spec.is_text:
        return _continuous(least, greatest, not _is_amount(spec))
    grid = spec.numbers(np.arange(spec.size))
    if spec.is_text:
        return ["contrasts", [1, spec.size], grid.tolist(), True]
    is_frequency = len(spec.listed) > 2 and grid[0] == 1 and not (grid[-1] % grid).any()
    return _tabled("reciprocal" if is_frequency else "polynomials", grid)


def _tabled(functions: str, grid: Floats) -> list[Any]:
    starts = [start for start in _BAND_STARTS if start * 1.2 < len(grid) or start < min(4, len(grid))]
    return [functions, [*starts, len(grid)], grid.tolist(), True]


def _continuous(least: float, greatest: float, centred: bool) -> list[Any]:
    return ["continuous", _CONTINUOUS_STARTS, [least, greatest if greatest > least else least + 1.0], centred]
