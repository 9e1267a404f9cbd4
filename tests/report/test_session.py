"""The report of a real session, in a browser."""

import gzip
import os
import pty
import subprocess

import pytest

from tests.lab import Lab, wait_for
from tests.machine import FUMEHOOD
from tests.report.records import facts_in

pytestmark = [pytest.mark.native, pytest.mark.user("nobody")]

MARKUP = "</script><img src=x onerror=alert(1)><!--"
ODD_NAME = "<b>\u202etxt.\x1b[1m\udcff"
VIEWS = (
    "summary",
    "changes",
    "changes?folded=1",
    "processes",
    "timeline",
    "denials",
    "network",
    "command?at=0",
)
SCRIPT = r"""
sed -i s/two/deux/ words.txt
printf '%s\n\342\200\256\377\r\n' "$1" > "$2"
mv old.txt new.txt; chmod 755 tool; ln -s words.txt link; printf 'a\0b' > blob; rm gone.txt
tr a-z A-Z < .env > t; mv t .env; cp .env copy.txt
mkdir -p .git/hooks node_modules; echo planted > .git/hooks/pre-push; echo x > node_modules/x.js
touch ../app-old/refused
python3 -c 'from socket import *; s = create_server(("127.0.0.1", 0)); create_connection(s.getsockname())'
make -s test
sleep 600 >/dev/null 2>&1 &
until [ "$(cat /proc/$!/comm)" = sleep ]; do :; done
exit 3
"""


@pytest.fixture(scope="module")
def recorded(setup):
    lab = Lab(*setup)
    try:
        for name in ("old.txt", "tool", "gone.txt"):
            lab.file(f"app/{name}", f"{name}\n")
        lab.file("app/words.txt", "one\ntwo\nthree\n")
        lab.file("app/.env", "word=swordfish\n")
        lab.file("app/Makefile", "test:\n\tfalse\n")
        run = lab.run(["sh", "-c", SCRIPT, "sh", MARKUP, ODD_NAME], "--snapshot", "--name", "work")
        assert run.status == 3, run.stderr
        yield lab
    finally:
        lab.close()


def report(lab, record="work", **options):
    run = lab.fumehood("show", record, "--html", **options)
    assert (run.status, run.stderr) == (0, "")
    return run.stdout


@pytest.fixture(scope="module")
def page(recorded):
    return report(recorded)


def test_the_summary_leads_with_what_needs_attention(page, recorded, open_page):
    tab = open_page(page)
    assert tab.texts("h1")[0].startswith("Exited with status 3")
    secrets, denials, flagged, leftovers, tests = tab.texts("section")[:5]
    assert "app/.env" in secrets and "swordfish" not in secrets
    assert "app-old/refused" in denials and "touch" in denials
    assert ".git/hooks/pre-push" in flagged and "git hook" in flagged
    assert "sleep 600" in leftovers
    assert "failed" in tests and "make -s test" in tests
    network = tab.go("network")
    assert "listened127.0.0.1" in network and "connected127.0.0.1" in network


def test_each_kind_of_change_is_told(page, open_page):
    tab = open_page(page)
    tab.go("changes")
    cards = tab.texts(".change")
    for name, words in {
        "modifiedwords.txt": "2-two2+deux33 three",
        "old.txt → new.txt": "The content is the same",
        "metadatatool": "Mode 644 → 755",
        "createdlink": "symbolic link",
        "createdblob": "Binary, 3 bytes",
        "deletedgone.txt": "-gone.txt",
        "modified.env": "not passed on",
        "createdcopy.txt": "not passed on",
    }.items():
        assert [words in card for card in cards if name in card] == [True], name
    assert "node_modules/x.js" not in tab.text
    assert "node_modules/x.js" in tab.go("changes?folded=1")


def test_secrets_stay_out_and_the_page_says_so(page, recorded):
    assert "swordfish" not in page.lower()
    assert "swordfish" in recorded.fumehood("diff", "work").stdout
    assert any("2 files: secret-shaped" in line for line in facts_in(page)["omissions"])


def test_names_arguments_and_content_stay_text(page, open_page):
    tab = open_page(page)
    changes = tab.go("changes")
    assert r"<b>\u202etxt.\x1b[1m\xff" in changes
    assert f"+{MARKUP}" in changes and r"+\u202e\xff\r" in changes
    assert MARKUP in tab.go("command?at=0")
    for view in VIEWS:
        assert not {"\u202e", "\x1b", "\r"} & set(tab.go(view))
        assert tab.page.locator("img, b").count() == 0


def test_by_keyboard_a_change_leads_to_its_command_and_back(page, open_page):
    tab = open_page(page)
    tab.press("2")
    tab.tab_to("modifiedwords.txt")
    tab.press("Enter")
    assert not tab.page.get_by_text("+deux").is_visible()
    tab.press("Tab", "Enter")
    assert tab.texts("dd")[0] == "sed -i s/two/deux/ words.txt"
    tab.press("j", "Enter")
    assert "+deux" in tab.focused
    assert 0 < tab.page.locator(".target").bounding_box()["y"] < tab.page.viewport_size["height"]


def test_back_returns_to_the_link_that_was_followed(page, open_page):
    tab = open_page(page)
    tab.press("3")
    tab.tab_to("make -s test")
    tab.press("Enter")
    assert tab.texts("h1")[0].startswith("Command #")
    tab.page.go_back()
    wait_for(lambda: tab.texts("h1") == ["Processes"], "the tree")
    assert tab.focused.endswith("make -s test")


def test_the_tree_folds_and_the_timeline_filters(page, open_page):
    tab = open_page(page)
    tab.press("3", "j", "Space")
    assert len(tab.texts(".process")) == 1
    tab.press("ArrowRight")
    assert len(tab.texts(".process")) == len(facts_in(page)["commands"])
    tab.press("4")
    tab.tab_to("Denials")
    tab.press("Enter")
    assert ["refused" in row for row in tab.texts(".event")] == [True]


def test_search_covers_every_list(page, open_page):
    tab = open_page(page)
    tab.press("/", *"DEUX")
    assert tab.texts("h2")[:2] == ["Changes1", "Commands2"]
    tab.press("Enter", "Enter")
    assert "+deux" in tab.focused
    for query, title in {
        "refused": "Denials",
        "127.0.0.1": "Network",
        "600": "Leftovers",
        "(1)": "Events",
    }.items():
        tab.search(query)
        assert any(each.startswith(title) for each in tab.texts("h2")), query
    assert tab.search(".*[").startswith("0 matches")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_themes_follow_the_system_and_a_phone_needs_no_sideways_scrolling(page, open_page, scheme):
    tab = open_page(page, color_scheme=scheme, viewport={"width": 360, "height": 700})
    is_light = r"getComputedStyle(document.body).backgroundColor.match(/\d+/)[0] > 128"
    assert tab.page.evaluate(is_light) == (scheme == "light")
    tab.press("t")
    assert tab.page.evaluate(is_light) == (scheme == "dark")
    for view in VIEWS:
        tab.go(view)
        assert tab.page.evaluate("document.documentElement.scrollWidth") <= 360, view
        widths = tab.page.eval_on_selector_all(".actor", "links => links.map(link => link.offsetWidth)")
        assert min(widths, default=100) > 40, view


def test_without_scripts_it_shows_the_receipt(page, open_page):
    tab = open_page(page, java_script_enabled=False)
    assert "exited with status 3" in tab.text and r"<b>\u202etxt" in tab.text


def diffs_in(facts):
    """Of the files that a patch can hold, which are those whose content a bundle carries."""
    return [each.get("lines") for each in facts["changes"] if "/.git/" not in each["path"]]


def test_a_bundle_and_a_piped_log_give_the_report_without_root(page, recorded):
    bundle = recorded.outside / "work.zip"
    assert recorded.fumehood("export", "work", "-o", bundle).status == 0
    recorded.give(bundle)
    facts = facts_in(page)
    from_bundle = facts_in(report(recorded, bundle, **recorded.as_user()))
    assert from_bundle["events"] == facts["events"]
    assert diffs_in(from_bundle) == diffs_in(facts)
    (log,) = recorded.state.glob("sessions/*/effects.jsonl")
    packed = gzip.compress(log.read_bytes()).decode(errors="surrogateescape")
    piped = facts_in(report(recorded, "/dev/stdin", input=packed))
    assert piped["events"] == facts["events"]
    assert any("not at hand" in line for line in piped["omissions"])


def test_the_same_record_gives_the_same_bytes(page, recorded):
    assert report(recorded, env={"PYTHONHASHSEED": "1"}) == page


def test_a_terminal_gets_the_fix_and_no_page(recorded):
    ours, theirs = pty.openpty()
    try:
        run = recorded.call(FUMEHOOD, "show", "work", "--html", stdout=theirs)
    finally:
        os.close(ours)
        os.close(theirs)
    assert run.status != 0 and "> report.html" in run.stderr
    assert "only one of" in recorded.fumehood("show", "work", "--html", "--json").stderr


def test_a_live_session_without_a_snapshot(lab, open_page):
    lab.start("echo x > made; read line", "--name", "work", stdin=subprocess.PIPE)
    wait_for(lambda: (lab.root / "made").exists() and lab.json("show", "work")["changed"], "the change")
    tab = open_page(report(lab))
    assert tab.texts("h1") == ["Still running"]
    changes = tab.go("changes")
    assert "createdmade" in changes and "without --snapshot" in changes
