"""The form that every error has."""


def assert_refused(run, cause, fix="", status=125):
    """One line with the cause and one with the fix, on stderr alone."""
    assert (run.status, run.stdout) == (status, ""), run
    lines = run.stderr.splitlines()
    assert len(lines) == 2, run.stderr
    assert lines[0].startswith("fumehood: ") and cause in lines[0], run.stderr
    assert lines[1] and fix in lines[1], run.stderr
    assert "internal error" not in run.stderr
