"""The state of one call while it is judged: what it is about, and the reasons found to ask about it."""

from collections.abc import Awaitable, Callable

from fumehood.gateways.docker import routes
from fumehood.gateways.docker.calls import Call
from fumehood.gateways.docker.documents import JsonObject, Struct
from fumehood.gateways.docker.engine import Engine
from fumehood.gateways.docker.owned_resources import OwnedResources
from fumehood.gateways.docker.reasons import ApprovalReason
from fumehood.gateways.link import Peer
from fumehood.policy.rules import Rules

MAX_SHOWN = 2000

# Gets the engine's answer to a call that succeeded, to record what was made or removed.
OnSuccess = Callable[[JsonObject], Awaitable[None]]


class RequestReview:
    """`endpoint_checks.judge` fills it in."""

    def __init__(
        self, call: Call, peer: Peer, *, session: str, rules: Rules, engine: Engine, owned: OwnedResources
    ) -> None:
        self.call, self.peer = call, peer
        self.session, self.rules, self.engine, self.owned = session, rules, engine, owned
        self._match = routes.match(call.method, call.path)
        self.route = self._match.route
        self.target = self._match.name  # what the path names; its id, once that is looked up
        self.subject = self._match.name  # what the call is about, as a person knows it
        self.arguments = ""  # shown in an ask, after the subject
        self.reasons: list[ApprovalReason] = []
        self.approved: set[ApprovalReason] = set()
        self.new_volumes: set[str] = set()  # those that the engine will make for this call
        self.on_success: OnSuccess | None = None
        self.is_logged = False

    @property
    def body(self) -> Struct:
        return Struct(self.call.document)

    @property
    def summary(self) -> str:
        return " ".join(filter(None, ("docker", self.route.verb, self.subject[:MAX_SHOWN])))

    @property
    def request(self) -> str:
        return f"{self.call.method} {self._match.path_with(self.subject if self._match.name else '')}"

    def question(self, reasons: list[ApprovalReason]) -> str:
        details = "; ".join(reason.detail for reason in reasons if reason.detail)
        return " ".join(filter(None, (self.summary, self.arguments, details and f"({details})")))

    def add_reason(self, rule: str, detail: str = "") -> None:
        self.reasons.append(ApprovalReason(rule, detail))

    def address_by_id(self, target_id: str) -> None:
        """The engine gets the id that was judged, since a name can pass to something else."""
        self.target = target_id
        self.call.path = self._match.path_with(target_id)
