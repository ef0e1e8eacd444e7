"""The manual's commands are ones that mien takes, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest
import typer

from mien.cli import app

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def commands():
    for page in PAGES:
        for block in re.findall(r"```\w*\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
            yield from re.findall(r"(?:^|\| )mien (.*)", block.replace("\\\n", ""), re.MULTILINE)


@pytest.mark.parametrize("line", sorted(set(commands())))
def test_a_command_parses(line):
    name, *arguments = shlex.split(line.partition(" | ")[0], comments=True)
    context = typer.main.get_command(app).commands[name].make_context(name, arguments)
    assert not context.args


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_its_heading(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)
