"""Prices policies in a workbook with LibreOffice Calc, through the defined names of its inputs and outputs.

It needs Debian's libreoffice-calc and python3-uno. That bridge belongs to the system's Python, which runs this file.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SYSTEM_PYTHON = "/usr/bin/python3"


def is_installed():
    if not (shutil.which("soffice") and shutil.which(SYSTEM_PYTHON)):
        return False
    return not subprocess.run([SYSTEM_PYTHON, "-I", "-c", "import uno"], capture_output=True, check=False).returncode


def recalculated(*jobs):
    """Each job is a workbook, its policies as dictionaries, and the outputs' names. An error cell gives NaN."""
    order = json.dumps([[Path(path).resolve().as_uri(), policies, list(outputs)] for path, policies, outputs in jobs])
    return json.loads(subprocess.check_output([SYSTEM_PYTHON, "-I", __file__], input=order.encode()))


def _desktop(pipe, office):
    import uno
    from com.sun.star.connection import NoConnectException

    local = uno.getComponentContext()
    resolver = local.ServiceManager.createInstanceWithContext("com.sun.star.bridge.UnoUrlResolver", local)
    deadline = time.monotonic() + 300
    while office.poll() is None and time.monotonic() < deadline:
        try:
            context = resolver.resolve(f"uno:pipe,name={pipe};urp;StarOffice.ComponentContext")
            return context.ServiceManager.createInstanceWithContext("com.sun.star.frame.Desktop", context)
        except NoConnectException:
            time.sleep(0.2)
    sys.exit("LibreOffice did not start.")


def _priced(desktop, address, policies, outputs):
    from com.sun.star.beans import PropertyValue

    book = desktop.loadComponentFromURL(address, "_blank", 0, (PropertyValue(Name="Hidden", Value=True),))
    book.enableAutomaticCalculation(False)
    cells = {name.strip("_"): book.NamedRanges.getByName(name) for name in book.NamedRanges.ElementNames}
    cells = {name: cells[name].ReferredCells.getCellByPosition(0, 0) for name in [*policies[0], *outputs]}
    rows = []
    for policy in policies:
        for name, value in policy.items():
            (cells[name].setString if isinstance(value, str) else cells[name].setValue)(value * 1)
        book.calculateAll()
        rows.append([float("nan") if cells[name].getError() else cells[name].getValue() for name in outputs])
    book.close(True)
    return rows


def _serve():
    jobs, pipe = json.load(sys.stdin), f"gpmigrate{os.getpid()}"
    with tempfile.TemporaryDirectory() as profile:
        options = ["--headless", f"-env:UserInstallation={Path(profile).as_uri()}", f"--accept=pipe,name={pipe};urp;"]
        with subprocess.Popen(["soffice", *options], stdout=subprocess.DEVNULL) as office:
            desktop = _desktop(pipe, office)
            try:
                json.dump([_priced(desktop, *job) for job in jobs], sys.stdout)
            finally:
                desktop.terminate()


if __name__ == "__main__":
    _serve()
