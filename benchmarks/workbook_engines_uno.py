"""LibreOffice for workbook_engines.py: a line of JSON in, a line out. It needs the system's Python, which has `uno`."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import uno
from com.sun.star.connection import NoConnectException


def connect(address):
    local = uno.getComponentContext()
    resolver = local.ServiceManager.createInstance("com.sun.star.bridge.UnoUrlResolver")
    for _ in range(600):
        try:
            return resolver.resolve(f"uno:{address}StarOffice.ServiceManager")
        except NoConnectException:
            time.sleep(0.1)
    raise SystemExit("LibreOffice did not start.")


def main():
    path, address = Path(sys.argv[1]), f"pipe,name=engines{os.getpid()};urp;"
    profile = f"-env:UserInstallation={(path.parent / 'profile').as_uri()}"
    office = subprocess.Popen(["soffice", profile, "--headless", f"--accept={address}"], stdout=subprocess.DEVNULL)
    desktop = connect(address).createInstance("com.sun.star.frame.Desktop")
    try:
        book = desktop.loadComponentFromURL(path.as_uri(), "_blank", 0, ())
        book.calculateAll()
        sheet = book.Sheets.getByName("Calculator")
        print(flush=True)
        for line in sys.stdin:
            values, rows = json.loads(line)
            if values:
                sheet.getCellRangeByName(f"B1:B{len(values)}").setDataArray([[value] for value in values])
            found = sheet.getCellRangeByName(f"B{rows[0]}:B{rows[-1]}").getDataArray()
            print(json.dumps([value for (value,) in found]), flush=True)
        book.close(True)
    finally:
        desktop.terminate()
        office.wait()


if __name__ == "__main__":
    main()
