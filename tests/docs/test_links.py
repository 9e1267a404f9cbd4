"""Each link in the README and the manual leads somewhere, and the index leads to each page."""

import re

import pytest

from tests.docs.manual import DOCS, PAGES, REPO, prose

pytestmark = pytest.mark.native


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The relative ones, as (file, anchor)."""
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        yield ((page.parent / path).resolve() if path else page), anchor


def test_each_link_and_anchor_resolves():
    broken = [
        f"{page.relative_to(REPO)}: {target}#{anchor}".rstrip("#")
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert not broken, "\n".join(broken)


def test_the_index_lists_each_page():
    index = DOCS / "README.md"
    assert set(DOCS.rglob("*.md")) - {index} - {target for target, _ in links(index)} == set()
