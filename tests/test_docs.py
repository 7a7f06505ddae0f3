"""The manual names no page, section, command or option that does not exist."""

import re
from pathlib import Path

import pytest
import typer

from gpmigrate.cli import app

ROOT = Path(__file__).resolve().parents[1]
MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCED = re.compile(r"^```.*?^```", re.MULTILINE | re.DOTALL)


def prose(page):
    return FENCED.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*MANUAL, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_section(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)
def test_every_command_exists_and_has_the_options_that_are_shown(page):
    commands = typer.main.get_command(app).commands
    shown = re.findall(r"(?:^|`|\$ |; do )gpmigrate ([a-z]+)\b([^`#;|\n]*)", code(page), re.MULTILINE)
    for name, arguments in shown:
        options = {option for parameter in commands[name].params for option in parameter.opts}
        assert set(re.findall(r"--[a-z-]+", arguments.split(" -- ")[0])) <= {*options, "--help"}, name + arguments


def code(page):
    return "\n".join([*FENCED.findall(page.read_text(encoding="utf-8")), *re.findall(r"`[^`]+`", prose(page))])
