"""The list behind `make check` keeps up with the tests."""

from tests.quick import ENTRIES, FOLDERS_LEFT_OUT, TESTS


def names_a_test(entry):
    place, _, name = entry.partition("::")
    path = TESTS / place
    return path.exists() and (not name or f"\ndef {name}(" in path.read_text())


def test_each_entry_names_a_test():
    assert [entry for entry in ENTRIES if not names_a_test(entry)] == []


def test_each_folder_of_tests_has_an_entry():
    folders = {path.relative_to(TESTS).parts[0] for path in TESTS.glob("*/**/test_*.py")}
    assert folders - {entry.split("/")[0] for entry in ENTRIES} == set(FOLDERS_LEFT_OUT)
