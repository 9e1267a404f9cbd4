"""The session's owner, at another terminal."""

from tests.lab import wait_for


def waiting_ask(lab):
    (ask,) = wait_for(lambda: lab.state.exists() and lab.json("asks", "list"), "a question")
    return ask


def settle(lab, verb, *words):
    ask = waiting_ask(lab)
    run = lab.fumehood("asks", verb, ask["id"], *words)
    assert run.status == 0, run.stderr
    return ask
