"""Records that are hostile, damaged or long."""

import random
import re

import pytest

from fumehood.base.errors import FumehoodError
from fumehood.cli.report import limits
from tests.report.records import (
    HEADER,
    RULE,
    SNAPSHOT,
    created,
    denial,
    end,
    event,
    facts_in,
    of_every_kind,
    page_of,
    run,
)

pytestmark = pytest.mark.native

MARKUP = "</title></pre></script><img src=x>\"'`$script <!--<script>\u202e\0\ud800"
ODD_VALUES = (
    None,
    True,
    -1,
    10**400,
    1.5,
    float("nan"),
    "",
    MARKUP,
    "0001-01-01",
    [],
    [MARKUP],
    [[1]],
    {},
    {"a": {}},
)
VIEWS = ("summary", "changes", "processes", "timeline", "denials", "network", "command?at=1", "search?q=img")


def with_markup(value, name=None):
    if isinstance(value, dict):
        return {key: with_markup(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [with_markup(item) for item in value]
    return value + MARKUP if isinstance(value, str) and name not in ("kind", "type", "sha256") else value


def test_markup_in_every_field_stays_text(tmp_path, open_page):
    tab = open_page(page_of(tmp_path, with_markup(of_every_kind(tmp_path))))
    assert "<img src=x>" in tab.page.title()
    for view in VIEWS:
        text = tab.go(view)
        assert "<img src=x>" in text and not {"\u202e", "\0"} & set(text), view
        assert (tab.page.locator("img").count(), tab.page.locator("script").count()) == (0, 2)


def test_any_value_in_any_field_gives_a_page_or_a_cause(tmp_path):
    chance, pages = random.Random(8), 0
    for _ in range(600):
        events = [dict(each) for each in of_every_kind(tmp_path)]
        for each in chance.sample(events, 3):
            each[chance.choice([*each, "old_path", "flagged"])] = chance.choice(ODD_VALUES)
        try:
            page = page_of(tmp_path, events)
        except FumehoodError:
            continue
        pages += 1
        assert page.count("</script>") == 2 and "<img" not in page and "\u202e" not in page
        assert not re.search(r"[:,\[]NaN", page) and facts_in(page)["outcome"]
    assert pages > 400


def test_the_policy_blocks_requests_and_markup(tmp_path, open_page):
    tab = open_page(page_of(tmp_path, [HEADER, end()]))
    assert tab.page.evaluate("fetch('data:,x').then(() => 'fetched', () => 'blocked')") == "blocked"
    with pytest.raises(Exception, match="TrustedHTML"):
        tab.page.evaluate("document.body.innerHTML = '<b>'")
    assert any("default-src 'none'" in each for each in tab.complaints)
    tab.complaints.clear()


def test_an_empty_record_and_a_wrong_address_still_show(tmp_path, open_page):
    tab = open_page(page_of(tmp_path, [HEADER]))
    assert "Abandoned" in tab.text and "The record is incomplete" in tab.text
    for view in (*VIEWS, "command?at=length", "timeline?only=x&at=-1", "constructor", "%"):
        assert tab.go(view)


def test_a_long_record_is_paged_and_searched_whole(tmp_path, open_page):
    chain = [run(number, parent=number - 1) for number in range(1, 20_001)]
    tab = open_page(page_of(tmp_path, [HEADER, run(0, parent=20_000), *chain, end()]))
    for key in "34":
        tab.press(key, "n", "n", "p")
        assert tab.texts(".pager .muted")[0].startswith("101\N{EN DASH}200 of 20,00")
        assert tab.page.locator("*").count() < 5000
    tab.page.focus(".chart")
    tab.press("Home", "Enter")
    assert "cc 0.c" in tab.focused
    tab.search("cc 19999.c")
    tab.press("Enter", "Enter")
    tab.tab_to("Show in the tree")
    tab.press("Enter")
    assert "cc 19999.c" in tab.focused


def test_past_its_limit_the_timeline_keeps_denials_and_says_what_it_lacks(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MOST_EVENTS", 10)
    writes = [event("write", by=1, path=f"/srv/app/{number}", rule=RULE) for number in range(25)]
    facts = facts_in(page_of(tmp_path, [HEADER, *writes, denial(), end()]))
    assert [row[2] for row in facts["events"]] == ["write"] * 10 + ["denied", "end"]
    assert any("first 10 events, and lacks 15" in line for line in facts["omissions"])


def test_diffs_past_their_limits_are_named(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MOST_DIFF_CHARACTERS", 20_000)
    contents = {
        "large": b"x" * (limits.MOST_FILE_BYTES + 1),
        "wide": b"x" * 5000 + b"\n",
        "long": b"line\n" * 6000,
        "late": b"line\n",
    }
    changes = [each for name, content in contents.items() for each in created(tmp_path, name, content)]
    facts = facts_in(page_of(tmp_path, [HEADER | {"snapshot": SNAPSHOT}, *changes, end()]))
    large, wide, long, late = facts["changes"]
    assert "over 4 MiB" in large["notes"][0] and "lines" not in large
    assert wide["lines"][1].endswith("[and 1,001 more characters]")
    assert (len(long["lines"]), long["added"]) == (5000, 6000) and "1,001 lines" in long["notes"][0]
    assert "no more room" in late["notes"][0]
    assert len(facts["omissions"]) == 3


def test_gits_config_is_shown_without_its_credentials(tmp_path):
    config = created(tmp_path, ".git/config", b"url = https://me:swordfish@example.org/x\nhooksPath = /x\n")
    page = page_of(tmp_path, [HEADER | {"snapshot": SNAPSHOT}, *config, end()])
    assert "+hooksPath = /x" in page and "swordfish" not in page
