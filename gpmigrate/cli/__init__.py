"""The command line: a thin layer on the package's verbs."""

import json
import sys

from gpmigrate.cli.commands import app
from gpmigrate.cli.terminal import warn
from gpmigrate.errors import GpmigrateError, InputError


def main() -> None:
    try:
        app(prog_name="gpmigrate")
    except (GpmigrateError, OSError) as failure:
        error = (
            failure
            if isinstance(failure, GpmigrateError)
            else InputError(f"{failure}. Check the path and its permissions.")
        )
        warn(f"Error: {error}")
        if "--json" in sys.argv:
            print(json.dumps({"error": str(error), "exit_code": error.exit_code}))
        sys.exit(error.exit_code)
