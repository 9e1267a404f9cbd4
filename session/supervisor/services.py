"""What a supervisor does for people and for the agent while a session runs: asks, grants, the gate."""

from fumehood.base.errors import FumehoodError, explain
from fumehood.base.text import Json
from fumehood.protocol.channel import Channel, Message
from fumehood.protocol.control import signer
from fumehood.protocol.messages import Decision
from fumehood.session.agent.listener import AgentListener
from fumehood.session.agent.requests import AgentRequestHandler
from fumehood.session.approvals.grants import grant
from fumehood.session.supervisor.start import Session

REQUESTS = ("asks", "settle", "grant")


class Services:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._channel = AgentListener(session.agent_listener, session.id, AgentRequestHandler(session).handle)

    def descriptors(self) -> list[int]:
        gate, gateways = self._session.gate, self._session.gateways
        return [
            *self._channel.descriptors(),
            *([gate.fileno()] if gate else ()),
            *(gateways.descriptors() if gateways else ()),
        ]

    def wake_times(self) -> list[float]:
        return [each for each in (self._session.asks.wake_at(), self._channel.wake_at()) if each is not None]

    def serve(self, ready: set[int]) -> bool:
        """True if a figure may have moved."""
        session = self._session
        waiting, denials = len(session.asks), session.recorder.denials_seen
        if session.gate and session.gate.fileno() in ready:
            session.gate.serve()
        self._channel.serve(ready)
        if session.gateways and not ready.isdisjoint(session.gateways.descriptors()):
            session.gateways.serve()
        session.asks.keep_time()
        return (waiting, denials) != (len(session.asks), session.recorder.denials_seen)

    def answer(self, client: Channel, request: Message) -> None:
        """For the owner or root, from outside any session. No fault here may end this one."""
        try:
            client.send(request.kind, **self._result(client, request))
        except Exception as error:
            client.send_error(explain(error))

    def _result(self, client: Channel, request: Message) -> Json:
        session, fields = self._session, request.fields
        if request.kind == "asks":
            return {"asks": session.asks.listing()}
        if request.kind == "grant":
            return {"notes": grant(session, fields["rules"], signer(client, fields))}
        if fields["decision"] not in ("approved", "refused", "answered"):
            raise FumehoodError("there is no such decision", "Approve, refuse or answer.")
        answer = None if fields["answer"] is None else str(fields["answer"])
        session.asks.decide(fields["id"], Decision(fields["decision"], signer(client, fields), answer))
        return {}

    def stop_asking(self) -> None:
        self._session.asks.close()
        self._session.agent_listener.close()

    def close(self) -> None:
        """Once the session's processes have ended."""
        if self._session.gateways:
            self._session.gateways.close()
        self._session.workers.end()
