"""A flood of requests does not fill the socket that the supervisor answers on."""

import asyncio
import socket
from contextlib import suppress

import pytest

from fumehood.gateways.link import GatewayConfig, Link
from fumehood.policy.model import Policy
from fumehood.protocol.envelope import decode, encode

pytestmark = pytest.mark.native


def test_a_supervisor_can_answer_all_that_waits_while_the_gateway_is_busy():
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK)

    async def flood():
        link = Link(theirs, GatewayConfig("session", 0, Policy(), {}, 0))
        listening = asyncio.create_task(link.listen())
        logs = asyncio.gather(*(link.log(None, {"kind": "fetch"}) for _ in range(1000)))
        while not logs.done():
            tickets = []
            for _ in range(1000):
                await asyncio.sleep(0)
                with suppress(BlockingIOError):
                    tickets.append(decode(ours.recv(1000))[0]["ticket"])
            for ticket in tickets:  # the gateway reads nothing meanwhile, so a full socket would raise
                ours.send(encode({"kind": "reply", "ticket": ticket, "is_logged": True}))
        listening.cancel()
        return logs.result()

    with ours, theirs:
        assert asyncio.run(flood()) == [True] * 1000
