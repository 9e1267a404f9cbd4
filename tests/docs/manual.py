"""Reads the manual's Markdown."""

import re
from pathlib import Path

REPO = Path(__file__).resolve().parents[2]
DOCS = REPO / "docs"
PAGES = [REPO / "README.md", *sorted(DOCS.rglob("*.md"))]
_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks(page):
    """Each block of code, as (language, text)."""
    return _BLOCK.findall(page.read_text())


def prose(page):
    return _BLOCK.sub("", page.read_text())


def sections(page):
    """The text under each heading of the third level, up to the next heading."""
    return dict(re.findall(r"^### ([^\n]+)\n(.*?)(?=^#|\Z)", prose(page), re.MULTILINE | re.DOTALL))
