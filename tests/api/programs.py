"""Runs a test's function as a user's program would run: in a process of its own, as the lab's user."""

import inspect
import sys
import textwrap

PREAMBLE = """
import asyncio, os, signal, subprocess, sys, threading, time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from fumehood.api import *
import fumehood.api as api
OPTIONS = {options!r}
ROOT, OUTSIDE = Path({root!r}), Path({outside!r})

def until(condition):
    while not (found := condition()):
        time.sleep(0.02)
    return found

def raised(kind, call, *arguments, **options):
    try:
        call(*arguments, **options)
    except kind as error:
        return error
    raise AssertionError(f"no {{kind}}")
"""


def line_of(lab, function):
    is_member = hasattr(lab, "member")
    options = {"backend": lab.backend, "roots": [str(lab.root)]} | ({} if is_member else {"user": lab.user})
    preamble = PREAMBLE.format(options=options, root=str(lab.root), outside=str(lab.outside))
    source = f"{preamble}\n{textwrap.dedent(inspect.getsource(function))}\n{function.__name__}()"
    script = lab.file("program.py", source)
    return [*(lab.as_member() if is_member else ()), sys.executable, "-W", "error", str(script)]


def run_program(lab, function, **options):
    """It must also print nothing that it does not mean to."""
    run = lab.call(*line_of(lab, function), **options)
    assert (run.status, run.stderr) == (0, ""), run.stderr
    return run.stdout
