"""Divides a file among a project's tariffs, and puts their results back into the file's order."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from gpmigrate.arrays import Bools, Ints
from gpmigrate.errors import InputError
from gpmigrate.files.policies import Batch, headings_of
from gpmigrate.files.reading import Source, Table
from gpmigrate.portfolio.contracts import Contracts
from gpmigrate.portfolio.controls import Totals
from gpmigrate.portfolio.delivery import Document, Routing
from gpmigrate.portfolio.numbers import as_text, keys_of, named_place
from gpmigrate.portfolio.output import Columns, Rows, Sink
from gpmigrate.portfolio.part import Held, Part
from gpmigrate.portfolio.project import Project
from gpmigrate.portfolio.roster import Refusals, Roster, contract_place
from gpmigrate.portfolio.terms import Terms

_NAMED_CODES = 20  # that no tariff claims
_CHUNK = 65_536


class Routed:
    """The file is read once, and held in memory."""

    def __init__(self, source: Source, project: Project, terms: Terms, *, to_check: bool) -> None:
        self._project, self._terms, self._to_check = project, terms, to_check
        tariffs = [run.tariff for run in project.runs.values()]
        headings = [project.tariff_column, *(h for t in tariffs for h in headings_of(t, with_outputs=to_check))]
        self.table = table = Table(source, headings)
        code = named_place(table, project.tariff_column, "the tariff")
        number = contract_place(table, terms, headings, recognise=to_check)
        totals = None if terms.totals is None else Totals(terms.totals, table, tariffs, project.tariff_column)
        self._claims, self._held = _claims(project), (held := Held.read(table))
        self.rows = len(held.cells)
        if not self.rows:
            raise InputError(f"{table.name} holds no contracts. Name a file that has some.")

        encoded = as_text(held.shown[code]).dictionary_encode()
        self._codes, self._keys = encoded.dictionary.to_pylist(), keys_of(encoded.dictionary).to_pylist()
        self._places = encoded.indices.to_numpy()
        self.roster = (
            Roster() if number is None else Roster.of(table.columns[number], as_text(held.shown[number]), terms)
        )
        self.roster = self.roster.noting(valuation_date=terms.valuation_date)
        if totals:
            controls = totals.check(dict(enumerate(held.cells.columns)), self.rows, terms.decimal, self._select)
            self.roster = self.roster.noting(totals=totals.document, controls=controls)
        self._numbers = {name: np.flatnonzero(self._rows_of(name)) + 1 for name in project.runs}
        self.tariffs = [name for name, numbers in self._numbers.items() if len(numbers)]  # that have contracts
        if not self.tariffs:
            found = f"whose column {project.tariff_column} holds {', '.join(self._codes[:_NAMED_CODES]) or 'nothing'}"
            raise InputError(
                f"No tariff claims any contract of {table.name}, {found}. Correct codes in {project.path}."
            )
        self.unclaimed, self.reason_codes, self.reasons = self._unclaimed()
        self._results: list[tuple[Ints, pa.Table]] = []
        self._marks: dict[int, set[str | None]] = {}

    def _rows_of(self, tariff: str) -> Bools:
        return np.asarray(np.array([self._claims.get(key) == tariff for key in self._keys], dtype=bool)[self._places])

    def _select(self, label: str) -> tuple[str | None, Bools]:
        """The tariff with this code, or else with this name, and those rows."""
        names = list(self._project.runs)
        key, *others = keys_of([label, *names]).to_pylist()
        if key not in self._claims and key in others:
            return (name := names[others.index(key)]), self._rows_of(name)
        return self._claims.get(key), np.array([own == key for own in self._keys], dtype=bool)[self._places]

    def _unclaimed(self) -> tuple[Ints, Ints, list[str]]:
        """Those rows, and for each the place of its reason among the reasons."""
        column, strays = self._project.tariff_column, [i for i, k in enumerate(self._keys) if k not in self._claims]
        reasons, codes = ["ok", f"no tariff of the project claims its {column}"], np.zeros(len(self._keys), np.int64)
        codes[strays] = 1
        for i in strays[:_NAMED_CODES]:
            codes[i], code = len(reasons), self._codes[i]
            reasons.append(f"no tariff of the project claims {column} '{code}'" if code else f"{column} is empty")
        rows = np.flatnonzero(codes[self._places])
        return rows + 1, codes[self._places[rows]], reasons

    def routing(self, new: dict[str, str] | None = None) -> Routing:
        is_accepted, refusals = self.roster.is_accepted(self.unclaimed), Refusals(self.roster)
        refusals.add(self.unclaimed, self.reason_codes * ~is_accepted, self.reasons)
        accepted = zip(self.unclaimed[is_accepted].tolist(), self.reason_codes[is_accepted], strict=True)
        return Routing(
            project=self._project.name,
            fingerprint=self._project.fingerprint,
            file=Document(name=self.table.subject, sha256=self._held.sha256),
            account=self.table.account(self.rows),
            decimal=self._terms.decimal,
            new=new or {},
            contracts={name: len(numbers) for name, numbers in self._numbers.items()},
            refusals=refusals.summary,
            accepted=[self.roster.accepted(row, self.reasons[code]) for row, code in accepted],
        )

    def contracts(self) -> dict[str, Contracts]:
        """Of each tariff that has some."""
        project, found = self._project, {}
        for name, numbers in self._numbers.items():
            if len(numbers):
                part = Part(self._held, numbers, name, f"{project.tariff_column} {', '.join(project.codes[name])}")
                found[name] = Contracts(
                    part, project.runs[name].tariff, self.roster, self._terms, with_outputs=self._to_check
                )
        return found

    def keeping(self, contracts: Contracts) -> Sink:
        """Takes a tariff's new columns, until `merged` gives them out."""

        def keep(batch: Batch, new: Columns) -> None:
            self._results.append((contracts.rows(batch), pa.table(new)))
            for place, mark in batch.marks.items():
                self._marks.setdefault(place, set()).add(mark)

        return keep

    def merged(self, of_unclaimed: Columns) -> Iterator[tuple[Rows, Columns]]:
        """An output's columns are empty for the tariffs that lack it. Those of all rows come last."""
        results = [*self._results, (self.unclaimed, pa.table(of_unclaimed))]
        names = dict.fromkeys(name for _, new in results for name in new.column_names if name not in of_unclaimed)
        marks = {
            place: min(own) if len(own := set(filter(None, found))) == 1 else None
            for place, found in self._marks.items()
        }
        for start in range(0, self.rows, _CHUNK):
            numbers, parts = [], []
            for rows, new in results:
                first, last = np.searchsorted(rows, [start, start + _CHUNK], side="right")
                numbers.append(rows[first:last])
                parts.append(new[first:last])
            new = pa.concat_tables(parts, promote_options="default").take(np.argsort(np.concatenate(numbers)))
            shown, cells = (table.slice(start, _CHUNK) for table in (self._held.shown, self._held.cells))
            yield Rows(shown, cells, marks), {name: new[name] for name in [*names, *of_unclaimed]}


def _claims(project: Project) -> dict[str | None, str]:
    """The tariff of each code."""
    claims: dict[str | None, str] = {}
    for name, codes in project.codes.items():
        for code, key in zip(codes, keys_of(codes).to_pylist(), strict=True):
            if claims.setdefault(key, name) != name:
                raise InputError(f"{project.path}: both {claims[key]} and {name} claim '{code}'. Remove it from one.")
    return claims
