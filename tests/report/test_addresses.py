"""Each place in the report has an address, and all of a long text can be read."""

import shlex

import pytest

from fumehood.cli.report import limits
from tests.report.records import HEADER, changed, denial, end, facts_in, page_of, ran

pytestmark = pytest.mark.native

LONG = "first\n" + "x" * 9000 + "\nthe very end"


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    events = [
        HEADER | {"command": ["sh", "-c", LONG]},
        *ran(1, shlex.join(["sh", "-c", LONG])),
        *ran(2, shlex.join(["git", "commit", "-m", "it's done"]), parent=1),
        *(each for number in range(3, 150) for each in ran(number, f"cc {number}.c", parent=1)),
        *(denial(f"/etc/{number}") for number in range(30)),
        *(changed("deleted", f"src/{number}.c") for number in range(120)),
        changed("modified", "it's.txt"),
        end(),
    ]
    return page_of(tmp_path_factory.mktemp("page"), events)


def test_pages_filters_and_searches_outlast_a_reload_and_back(page, open_page):
    tab = open_page(page)
    for start in (
        "changes?only=deleted",
        "processes",
        "timeline?only=commands",
        "summary",
        "search?q=.c",
    ):
        first = tab.go(start)
        tab.press("n")
        second = tab.text
        assert second != first, start
        tab.go("network")
        assert tab.back() == second, start
        assert tab.reload() == second, start
        assert tab.back() == first, start


def test_a_typed_search_outlasts_them_too(page, open_page):
    tab = open_page(page)
    tab.press("/", *"cc 77")
    found = tab.text
    assert tab.reload() == found
    tab.press("j", "Enter")
    assert tab.texts("h1")[0].startswith("Command #77")
    assert (tab.back(), tab.page.input_value("#search")) == (found, "cc 77")


def test_so_do_an_opened_change_a_folded_tree_and_a_tiles_section(page, open_page):
    tab = open_page(page)
    tab.press("2", "n", "j", "Enter")
    assert "Allowed by" in tab.text and tab.text == tab.reload()
    tab.press("3", "j", "ArrowLeft")
    tab.reload()
    assert len(tab.texts(".process")) == 1
    tab.press("1")
    tab.page.click("a.tile:has-text('121')")
    tab.reload()
    assert tab.focused.startswith("Changes120 deleted")


def test_a_deleted_folder_leads_to_its_files(page, open_page):
    tab = open_page(page)
    assert "120deleted" in tab.texts(".tile.warn")
    tab.tab_to("120 files in /srv/app/src/")
    tab.press("Enter")
    assert tab.texts(".pager .muted")[0].endswith("of 120")


def test_enter_opens_a_process_and_a_long_command_is_whole(page, open_page):
    tab = open_page(page)
    assert LONG not in tab.text
    tab.page.click(".outcome .more")
    assert LONG in tab.text
    tab.press("3", "j", "Enter")
    assert LONG in tab.texts("dd")[0]
    assert "Commands1" in tab.search("the very end")


def test_past_the_pages_room_long_commands_are_cut_and_it_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MOST_COMMAND_CHARACTERS", 6000)
    facts = facts_in(page_of(tmp_path, [HEADER, *ran(1, "a" * 5000), *ran(2, "b" * 5000), end()]))
    assert [each["line"][-11:] for each in facts["commands"]] == ["a" * 11, "characters]"]
    assert any("command lines are cut" in line for line in facts["omissions"])


def test_search_sees_through_quotes_and_spare_spaces(page, open_page):
    tab = open_page(page)
    for query in ("it's", "it's done", "done ", "  commit   -m it's", '-m "it\'s done"', "it\u2019s"):
        assert "Commands1" in tab.search(query), query
    assert "Changes1" in tab.search("it's.txt ")
    assert tab.search("its").startswith("0 matches")
    assert tab.search(" ").startswith("Search")


def test_the_chosen_theme_is_remembered(page, open_page):
    tab = open_page(page, color_scheme="light")
    for offered in ("Light", "Dark"):
        tab.press("t")
        tab.reload()
        assert tab.texts("#theme") == [offered]
