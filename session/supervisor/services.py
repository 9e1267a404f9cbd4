"""What a supervisor does for people and for the agent while a session runs: asks, grants, the gate."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from fumehood.base.errors import FumehoodError, explain
from fumehood.policy.model import GRANT
from fumehood.protocol.control import signer
from fumehood.protocol.decisions import Decision
from fumehood.session.supervisor.start import Session

if TYPE_CHECKING:
    from fumehood.protocol.control import ClientChannel
    from fumehood.protocol.messages import FromSupervisor, Grant, ListAsks, Settle

_MOST_NOTICES = 20


class Services:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._notices = 0

    def descriptors(self) -> list[int]:
        gate, gateways, limits = self._session.gate, self._session.gateways, self._session.limits
        return [
            *self._session.agent.descriptors(),
            *([gate.fileno()] if gate else ()),
            *(gateways.descriptors() if gateways else ()),
            *([limits.fileno()] if limits else ()),
        ]

    def wake_times(self) -> list[float]:
        parts = (self._session.asks, self._session.agent, self._session.limits, self._session.followed)
        return [time for each in parts if each is not None and (time := each.wake_at()) is not None]

    def serve(self, ready: set[int]) -> bool:
        """True if a figure may have moved."""
        session = self._session
        waiting, denials = len(session.asks), session.recorder.denials_seen
        if session.gate and session.gate.fileno() in ready:
            session.gate.serve()
        session.agent.serve(ready)
        if session.gateways and not ready.isdisjoint(session.gateways.descriptors()):
            session.gateways.serve()
        session.asks.keep_time()
        has_hit_limit = session.limits.serve(ready) if session.limits else False
        return has_hit_limit or (waiting, denials) != (len(session.asks), session.recorder.denials_seen)

    def follow_events(self) -> None:
        self.notify_of_secrets()
        if self._session.gateways:
            self._session.gateways.tell_of_listeners()
        if self._session.followed:
            self._session.followed.serve_networks()

    def notify_of_secrets(self) -> None:
        session = self._session
        opened = session.recorder.secrets_opened
        while session.plan.notify_secrets and self._notices < min(len(opened), _MOST_NOTICES):
            path, program = list(opened.items())[self._notices]
            self._notices += 1
            facts = {"id": "", "session": session.id, "kind": "secret", "what": f"{program} opened {path}"}
            session.monitor.ask({"kind": "notify", "facts": facts})

    def keep_up(self) -> None:
        """For while the supervisor waits for the session's processes to end."""
        self._session.recorder.drain()
        if self._session.gate:
            self._session.gate.serve()
        if self._session.gateways:
            self._session.gateways.serve()

    def answer(self, client: ClientChannel, request: ListAsks | Grant | Settle) -> None:
        """For the owner or root, from outside any session. No fault here may end this one."""
        try:
            client.send(self._result(client, request))
        except Exception as error:
            client.send_error(explain(error))

    def _result(self, client: ClientChannel, request: ListAsks | Grant | Settle) -> FromSupervisor:
        session = self._session
        if request["kind"] == "asks":
            return {"kind": "asks", "asks": session.asks.listing(session.policy.info.policy)}
        by = signer(client, request.get("sudo_user"))
        if request["kind"] == "grant":
            return {"kind": "grant", "notes": self._grant(request["rules"], by)}
        if request["decision"] not in ("approved", "refused", "answered"):
            raise FumehoodError("there is no such decision", "Approve, refuse or answer.")
        answer = None if request["answer"] is None else str(request["answer"])
        if request.get("for_session") and request["decision"] == "approved":
            self._grant({"only_hosts": [session.asks.host_of(request["id"])]}, by)
        else:
            session.asks.decide(request["id"], Decision(request["decision"], by, answer))
        return {"kind": "settle"}

    def _grant(self, wanted: Mapping[str, Sequence[str]], by: str) -> list[str]:
        session = self._session
        if session.plan.policy.attached and any(wanted[each] for each in wanted.keys() - {"only_hosts"}):
            raise FumehoodError(
                "an attached session can be granted only hosts", "Stop it, and attach anew with other rules."
            )
        if wanted.get("only_hosts") and session.gateways and session.gateways.has_died:
            raise FumehoodError("the session's gateway has died, so no host can be added", "Start another.")
        before = set(session.policy.rules.policy.only_hosts)
        try:
            return session.policy.grant(wanted, by)
        finally:
            # A host is granted even if a path beside it then fails to be mounted.
            policy = session.policy.rules.policy
            if session.gateways and policy.limits_network:
                for host in (each for each in policy.only_hosts if each not in before):
                    session.gateways.add_host(host, GRANT + by)
                session.asks.approve_hosts(session.policy.lists_host, by)

    def stop_asking(self) -> None:
        self._session.asks.close()
        self._session.agent.close()

    def close(self) -> None:
        """Once the session's processes have ended."""
        if self._session.gateways:
            self._session.gateways.close()
        self._session.workers.end()
