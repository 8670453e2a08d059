"""Every link, and every command, flag, key and metric that the manual's prose names, exists."""

import json
import re

import pytest

from monitor.cli import _parser
from monitor.outputs.prometheus.catalogue import CATALOGUE
from tests.manual.reader import PAGES, ROOT

CONFIG_SCHEMA = json.loads((ROOT / "config/schemas/config.schema.json").read_text())
SECTIONS = "|".join(CONFIG_SCHEMA["properties"])
KEYS = {key for model in CONFIG_SCHEMA["$defs"].values() for key in model.get("properties", ())}
COMMANDS = _parser()._subparsers._group_actions[0].choices
FLAGS = set(re.findall(r"--[\w-]+", "".join(command.format_help() for command in COMMANDS.values())))
TARGETS = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    return broken


def unknown_names(page):
    checks = {
        r"^monitor (\w+)": COMMANDS.__contains__,
        r"^make ([\w-]+)": TARGETS.__contains__,
        r"^(?:monitor [^-]*)?(--[\w-]+)": FLAGS.__contains__,
        r"^classifier_(\w+)$": CATALOGUE.__contains__,
        rf"^(?:{SECTIONS})\.(?!py$)([a-z_.]+)(?::|$)": lambda path: KEYS.issuperset(path.split(".")),
        r"^((?:config|tests|benchmarks)/[\w./-]+)$": lambda path: (ROOT / path).exists(),
        r"^((?:engine|outputs)/[\w./-]+)$": lambda path: (ROOT / "monitor" / path).exists(),
    }
    quoted = re.findall(r"`([^`]+)`", prose(page))
    return [
        name
        for pattern, exists in checks.items()
        for text in quoted
        for name in re.findall(pattern, text)
        if not exists(name)
    ]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_resolve(page):
    assert broken_links(page) == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_names_exist(page):
    assert unknown_names(page) == []


def test_the_pages_that_messages_and_comments_name_exist():
    files = [*ROOT.glob("monitor/**/*.py"), *ROOT.glob("config/**/*.yaml")]
    named = {link for path in files for link in re.findall(r"(docs/[\w/-]+\.md)#?(\w*)", path.read_text())}
    assert named
    for path, anchor in named:
        assert not anchor or anchor in anchors(ROOT / path)
        assert (ROOT / path).exists()


def test_a_wrong_name_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "`monitor run --fast` `monitor go` `make test` `join.wait: 1h` `join.hurry` `classifier_luck`"
    )
    assert unknown_names(page) == ["go", "--fast", "luck", "hurry"]


def test_a_missing_file_or_heading_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A `b`, c\n[1](#a-b-c) [2](page.md#d) [3](gone.md) [4](https://example.com)\n")
    assert broken_links(page) == ["page.md#d", "gone.md"]
