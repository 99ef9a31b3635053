from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from ssl import SSLContext
from typing import Literal, TypeVar
from urllib.parse import quote

from pydantic import TypeAdapter

from ._approver import ApprovalStatus, approval_path
from ._errors import QuarantineError
from ._replies import Admitted, Allowed, Held, Reply, WouldPass
from ._scope import Omitted, Scope, check_name, check_user
from ._transport import InjectTrace, Transport

T = TypeVar("T")

_DECISION: TypeAdapter[Allowed | Held] = TypeAdapter(Allowed | Held)
_DRY_RUN: TypeAdapter[WouldPass | Held] = TypeAdapter(WouldPass | Held)
_ADMITTED = TypeAdapter(Admitted)
_STATUS = TypeAdapter(ApprovalStatus)
_ANY_OBJECT = TypeAdapter(Reply)
_LONGEST_WAIT = 60


class Quarantine:
    """A service, with an agent's token. Its methods block, and threads can share it.

    inject_trace, such as opentelemetry.propagate.inject, puts the caller's traceparent in a dict for each request.
    """

    def __init__(
        self,
        url: str,
        token: str,
        *,
        timeout: float = 120,
        ssl_context: SSLContext | None = None,
        inject_trace: InjectTrace | None = None,
    ) -> None:
        self._transport = Transport(url, token, timeout, ssl_context, inject_trace)

    def gate(
        self, scope: Scope, server: str, tool: str, arguments: Mapping[str, object], *, read_only: bool = False
    ) -> Allowed | Held:
        """Asks whether a call may run now. Ask once for each call: an allow spends a "once", and is counted."""
        return self._post("gate", _DECISION, scope, server=server, tool=tool, arguments=arguments, read_only=read_only)

    def check(
        self, scope: Scope, server: str, tool: str, arguments: Mapping[str, object], *, read_only: bool = False
    ) -> Held | None:
        """Returns the hold that gate would, if any. It spends and counts nothing, and allows nothing."""
        reply = self._post(
            "gate", _DRY_RUN, scope, server=server, tool=tool, arguments=arguments, read_only=read_only, dry_run=True
        )
        return reply if isinstance(reply, Held) else None

    def admit(
        self, scope: Scope, source: str, output: str | Mapping[str, object], *, call: str | None = None
    ) -> Admitted:
        """Admits text, or an MCP tool result, from the source "server/tool". call is the gate's."""
        if isinstance(output, str):
            return self._post("admit", _ADMITTED, scope, source=source, call=call, text=output)
        return self._post("admit", _ADMITTED, scope, source=source, call=call, result=output)

    def derive(
        self,
        scope: Scope,
        handle: str | Sequence[str],
        guest: str,
        args: Mapping[str, object] | None = None,
        schema: Mapping[str, object] | None = None,
    ) -> Admitted:
        """Runs a guest on withheld text. A value that fits a bounded schema is cleared."""
        return self._post("derive", _ADMITTED, scope, handle=handle, guest=guest, args=args, schema=schema)

    def read(self, scope: Scope, handle: str, page: int | None = None) -> Admitted:
        """Returns a page of a handle's text, if the context's posture lets it read."""
        return self._post("read", _ADMITTED, scope, handle=handle, page=page)

    def ask(
        self, scope: Scope, handle: str, question: str, schema: Mapping[str, object], each: str | None = None
    ) -> Admitted:
        """Puts a question about withheld text to the quarantined model."""
        return self._post("ask", _ADMITTED, scope, handle=handle, question=question, schema=schema, each=each)

    def create_context(
        self,
        scope: Scope,
        *,
        posture: Literal["frame", "strict", "sealed"] | None = None,
        intent: str | None = None,
        parent: str | None = None,
    ) -> None:
        """Starts a conversation with a posture, the person's own words, or a parent. Others need no such step."""
        body = {"name": scope.context, "posture": posture, "intent": intent, "parent": parent}
        self._transport.request("/v1/contexts", _ANY_OBJECT, user=scope.user, body=body)

    def wait(self, scope: Scope, approval: str) -> ApprovalStatus:
        """Returns the state of a held call once it no longer waits."""
        path = f"{approval_path(approval)}?wait={_LONGEST_WAIT}"
        while True:
            status = self._transport.request(path, _STATUS, user=scope.user, wait=_LONGEST_WAIT)
            if status.state != "pending":
                return status

    def endpoint(self, server: str, user: str | Omitted = Omitted.OMITTED) -> "Endpoint":
        """Says how to connect an MCP client to one of the policy's servers. A connection is one user's."""
        url = f"{self._transport.url}/mcp/{quote(check_name('server', server), safe='')}"
        name = check_user(user)
        return Endpoint(url, self._transport.headers(name), self, server, name)

    def _post(self, route: str, reply: TypeAdapter[T], scope: Scope, **members: object) -> T:
        body = {"context": scope.context, **members}
        return self._transport.request("/v1/" + route, reply, user=scope.user, body=body)


@dataclass(frozen=True)
class Endpoint:
    """The URL and the headers of an MCP connection, which one user's conversations can share."""

    url: str
    headers: dict[str, str] = field(repr=False)
    quarantine: Quarantine
    server: str
    user: str | None

    def meta(self, scope: Scope) -> dict[str, str]:
        """Returns the _meta that puts one call in scope's conversation."""
        if scope.user != self.user:
            raise QuarantineError("the run's user is not the MCP connection's; open a connection for each user")
        return {"quarantine/context": scope.context}
