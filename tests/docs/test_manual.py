"""The manual's links lead somewhere, and it names every setting and command."""

import re
from pathlib import Path

import pytest

from bookables.cli import COMMANDS
from bookables.services.admin.site_settings import RANGES
from tests.support import manual
from tests.support.sites import campus

ROOT = Path(__file__).parents[2]
DOCS = sorted((ROOT / "docs").glob("*.md"))


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def links(page):
    """Each relative link, as its file and its anchor."""
    for target in re.findall(r"\]\(([^)\s:]+)\)", prose(page)):
        name, _, anchor = target.partition("#")
        yield (page.parent / name).resolve() if name else page, anchor


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def rows(name):
    """The rows of a page's tables that begin with a name in backticks, by that name."""
    found = re.findall(r"(?m)^\| `(\w+)` \|(.*)\|$", (ROOT / "docs" / name).read_text())
    return {key: [cell.strip() for cell in rest.split("|")] for key, rest in found}


@pytest.mark.parametrize("page", [ROOT / "README.md", *DOCS], ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    broken = [
        f"{file.name}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    assert set(DOCS) - {file for file, _ in links(ROOT / "README.md")} == set()


def test_every_command_is_described():
    named = re.findall(r"`(\w+)[ `]", (ROOT / "docs" / "running.md").read_text())
    assert set(COMMANDS) - set(named) == set()


def test_every_environment_variable_is_described():
    sources = [*(ROOT / "bookables").rglob("*.py"), *(ROOT / "hypervisor").rglob("*.py")]
    read = {name for file in sources for name in re.findall(r'"(BOOKABLES_\w+)"', file.read_text())}
    assert {name for name in rows("settings.md") if name.startswith("BOOKABLES_")} == read


def test_every_site_setting_is_described_with_its_default_and_range(site):
    site.apply({"users": campus()["users"]})
    fresh = site.api("root", "GET", "/settings")[1]
    described = {key: cells for key, cells in rows("settings.md").items() if key.islower()}

    defaults = {key: cells[1].strip("`").lower() for key, cells in described.items()}
    assert defaults == {key: str(value).lower() for key, value in fresh.items()}
    for key, (least, most) in RANGES.items():
        assert described[key][2] == f"{least:,} to {most:,}"


def test_the_deployment_test_follows_every_block_of_set_up_commands():
    counts = {
        (page, heading): len(manual.blocks((page, heading)))
        for page in ("deployment.md", "hosts.md")
        for heading in manual.sections(page)
        if "RHEL" not in heading and heading != "What it survives"
    }
    assert {section: n for section, n in counts.items() if n} == manual.BLOCKS_FOLLOWED
