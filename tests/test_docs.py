"""The manual's links lead somewhere, and its commands are ones that the command line takes."""

import re
import shlex

import pytest
import typer.main

from bench.cli import app
from tests.support import ROOT, code_blocks

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCED = re.compile(r"```\w*\n.*?```", re.DOTALL)


def prose(page):
    return FENCED.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def commands():
    for page in PAGES:
        for script in code_blocks(page, "sh"):
            yield from re.findall(r"(?:^|; |exec |-m )bench ([^;#\n]*)", script.replace("\\\n", ""), re.MULTILINE)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    def leads(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page))
    assert [link for link in links if not leads(link)] == []


@pytest.mark.parametrize("line", sorted({line.strip() for line in commands()}))
def test_every_command_has_options_that_exist(line):
    command, words = typer.main.get_command(app), shlex.split(line)
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    with command.make_context("bench", words) as context:
        assert context.args == []
