"""Prophet's model point files: a line that begins with ! names the columns, and each with * is a policy."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpmigrate.arrays import Bools
from gpmigrate.errors import InputError


class ModelPoints(NamedTuple):
    header: int  # its line, from 0
    stated: int | None  # the number of policies, by the line NUMLINES

    @staticmethod
    def among(lines: Sequence[str]) -> "ModelPoints | None":
        for place, line in enumerate(lines):
            if re.match(r'"?\*"?[,;\t]', line):
                break
            if re.match(r'"?(!\d*|&)"?[,;\t]', line):
                stated = re.search(r"^NUMLINES\W+(\d{1,18})", "\n".join(lines[:place]), re.MULTILINE)
                return ModelPoints(place, int(stated[1]) if stated else None)
        return None

    def check_count(self, rows: int, name: str) -> None:
        if self.stated not in (None, rows):
            raise InputError(
                f"{name} says NUMLINES {self.stated}, and has {rows:,} model points. "
                "Have it delivered again, or correct that line."
            )


def are_remarks(table: pa.Table, is_ragged: Bools) -> Bools:
    """Further headers and footers. Any other line of the full width is a policy, even if it has lost its star."""
    marks = pc.utf8_trim_whitespace(table[0])
    is_header = np.asarray(pc.match_substring_regex(marks, r"^(!\d*$|&$|##)"))
    return np.asarray(is_header | (is_ragged & ~np.asarray(pc.starts_with(marks, "*"))))
