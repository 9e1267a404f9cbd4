"""`fumehood mcp` with an empty environment, through the SDK's own client."""

import asyncio
import json
import subprocess
import sys
from contextlib import asynccontextmanager

import pytest
from mcp import Client, StdioServerParameters, stdio_client

from tests.agents.person import settle, waiting_ask
from tests.machine import FUMEHOOD, PATIENCE

pytestmark = [pytest.mark.user("nobody"), pytest.mark.native]
SERVER = ["env", "-i", FUMEHOOD, "mcp"]


@asynccontextmanager
async def connected(lab, line):
    server = StdioServerParameters(command=line[0], args=line[1:], env=lab.environment, cwd=lab.root)
    async with asyncio.timeout(PATIENCE), Client(stdio_client(server, sys.stderr)) as client:
        yield client


async def said(client, tool, *, fails=False, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error == fails, result
    return result.content[0].text


def in_session(lab, *flags, first="true"):
    return connected(lab, lab.run_line(["sh", "-c", f'{first}; exec "$@"', "-", *SERVER], *flags))


def test_the_tools_tell_of_the_session(lab):
    locked = lab.file("app/locked")
    (lab.root / "link").symlink_to(lab.outside)
    checks = [
        ("write", "new é", f"allowed: write {lab.root}/new é"),
        ("write", "locked", f"denied: write {locked}"),
        ("read", "locked", f"allowed: read {locked}"),
        ("write", "link/new", f"denied: write {lab.outside}/new"),
        ("write", "/dev/stdout", "allowed: write /dev/stdout"),
        ("write", "/dev/null", "allowed: write /dev/null"),
        ("exec", "sort", "denied: exec /usr/bin/sort"),
        ("exec", "cat", "allowed: exec /usr/bin/cat"),
        ("connect", "unix://link/socket", f"denied: connect {lab.outside}/socket"),
        ("connect", "localhost:8000", "allowed: connect localhost:8000"),
    ]
    mistakes = [
        ("check_path", {"action": "delete", "target": "a"}, "action"),
        ("check_path", {"action": "write", "target": ""}, "target"),
        ("check_path", {"action": "write", "target": "a\0b"}, "target"),
        ("check_path", {"action": "write", "target": "a" * 100_000}, "4096"),
        ("check_path", {"action": "exec", "target": "no-such-program"}, "PATH"),
        ("check_path", {"action": "connect", "target": "http://localhost/a"}, "HOST:PORT"),
        ("ask_user", {"question": "?" * 2001}, "2000"),
        ("grant", {}, "grant"),
    ]

    async def converse():
        flags = ("--deny-write", locked, "--deny-exec", "/usr/bin/sort")
        async with in_session(lab, *flags, first="echo a > made; echo a > locked") as client:
            names = [tool.name for tool in (await client.list_tools()).tools]
            assert names == ["policy", "check_path", "recent_denials", "receipt", "ask_user"]
            for tool, arguments, word in mistakes:
                assert word in await said(client, tool, fails=True, **arguments)
            for action, target, verdict in checks:
                assert verdict in await said(client, "check_path", action=action, target=target)
            assert await said(client, "policy") + "\n" == lab.fumehood("context", "last").stdout
            assert f"deny-write {locked}" in await said(client, "recent_denials")
            assert f"{lab.root}/made" in await said(client, "receipt")

    asyncio.run(converse())
    receipt = lab.json("show", "last")
    assert [each["target"] for each in receipt["denied"]] == [str(locked)]
    assert [each["path"] for each in receipt["changed"]] == [f"{lab.root}/made"]


def test_a_question_waits_for_a_person_while_the_other_tools_work(lab):
    async def converse():
        async with in_session(lab) as client:
            for verb, *words, expected in (
                ("answer", "Use the «other» one", "Use the «other» one"),
                ("approve", "approved"),
                ("refuse", "refused"),
            ):
                asking = asyncio.create_task(said(client, "ask_user", question="é" * 2000))
                await asyncio.to_thread(waiting_ask, lab)
                assert await said(client, "recent_denials") == "Nothing has been denied."
                assert not asking.done()
                settle(lab, verb, *words)
                assert expected in await asking
            assert "denied" in await said(client, "check_path", action="write", target=str(lab.outside))

    asyncio.run(converse())
    assert [each["decision"] for each in lab.json("show", "last")["asks"]] == [
        "answered",
        "approved",
        "refused",
    ]


def test_coarse_feedback_names_no_path_and_an_unanswered_question_is_refused(lab):
    locked = lab.file("app/locked")

    async def converse():
        flags = ("--coarse-feedback", "--deny-write", locked, "--ask-timeout", "0.2")
        async with in_session(lab, *flags, first="echo a > $(ls)") as client:
            for tool in ("policy", "recent_denials", "receipt"):
                text = await said(client, tool)
                assert "locked" not in text and "deny-write" not in text and "Nothing" not in text, tool
            assert "deny-write" not in await said(client, "check_path", action="write", target="locked")
            assert "nobody answered" in await said(client, "ask_user", question="Anyone?")

    asyncio.run(converse())
    assert [each["target"] for each in lab.json("show", "last")["denied"]] == [str(locked)]


def test_the_server_outlives_bad_lines_and_ends_with_its_input_though_a_question_waits(lab):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "a", "version": "1"}}
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "ask_user", "arguments": {"question": "Well?"}}},
    ]
    server = lab.start(SERVER, stdin=subprocess.PIPE)
    lines = ["\udcff{", "[]", *(json.dumps({"jsonrpc": "2.0", **each}) for each in messages)]
    print(*lines, sep="\n", file=server.stdin, flush=True)
    assert "Well?" in str(waiting_ask(lab))
    _, errors = server.communicate(timeout=PATIENCE)
    assert server.returncode == 0 and "Traceback" not in errors
    assert lab.json("asks", "list") == []


def test_outside_a_session_each_tool_says_so(lab):
    async def converse():
        async with connected(lab, SERVER) as client:
            assert "no session" in await said(client, "policy", fails=True)
            assert "no session" in await said(client, "ask_user", fails=True, question="Anyone?")

    asyncio.run(converse())
