"""What guarding a tool takes in any framework."""

import asyncio
import contextvars
import re
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Generic, TypedDict, TypeVar

from ._agent import Quarantine
from ._errors import QuarantineError
from ._replies import Admitted, Allowed, Held, JsonObject
from ._scope import Scope, check_name
from ._transport import MAX_CONNECTIONS

T = TypeVar("T")
Run = TypeVar("Run")


class Hold(TypedDict):
    """A call that a run is interrupted for. It is plain JSON, to store or to send to a page."""

    id: str  # the framework's, for the interrupt
    approval: str | None  # the service's; None if only the framework asks
    tool: str
    arguments: JsonObject  # as the model wrote them


def distinct(holds: Iterable[Hold]) -> list[Hold]:
    """Keeps one of the calls that share an approval. An answer is for one call, so the next is asked about later."""
    return list({hold["approval"] or hold["id"]: hold for hold in holds}.values())


@dataclass(frozen=True)
class Refused:
    """The gate cannot take the model's arguments, such as a handle that does not exist."""

    reason: str


@dataclass(frozen=True)
class Guard(Generic[Run]):
    """The requests about one tool. Run is what its framework knows of a run."""

    quarantine: Quarantine
    server: str
    tool: str
    scope: Scope | Callable[[Run], Scope]
    read_only: bool = False

    def __post_init__(self) -> None:
        if "/" in check_name("server", self.server):
            raise QuarantineError('the name of a server cannot have a "/"')

    def scope_of(self, run: Run) -> Scope:
        scope = self.scope(run) if callable(self.scope) else self.scope
        if not isinstance(scope, Scope):
            raise QuarantineError("scope must be a Scope, or a function that returns one")
        return scope

    def waits_for(self, scope: Scope, arguments: Mapping[str, object]) -> str | None:
        """Returns the approval that a call would wait for, if any."""
        try:
            held = self.quarantine.check(scope, self.server, self.tool, arguments, read_only=self.read_only)
        except QuarantineError as error:
            if error.status != 400:
                raise
            return None  # gate will refuse it too, and tell the model why
        return held.approval if held and not held.declined else None

    def gate(self, scope: Scope, arguments: Mapping[str, object]) -> Allowed | Held | Refused:
        try:
            return self.quarantine.gate(scope, self.server, self.tool, arguments, read_only=self.read_only)
        except QuarantineError as error:
            if error.status != 400:
                raise
            return Refused(f"Not run: {error}")

    def admit(self, scope: Scope, call: str, output: str | list[JsonObject], failed: bool = False) -> Admitted:
        """Admits text, or MCP content blocks."""
        if failed and isinstance(output, str):
            output = [text_block(output)]
        result = output if isinstance(output, str) else {"content": output, "isError": failed}
        try:
            return self.quarantine.admit(scope, f"{self.server}/{self.tool}", result, call=call)
        except QuarantineError as error:
            raise QuarantineError(f"the tool ran, but its result is withheld: {error}", error.status) from None


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def text_block(text: str) -> JsonObject:
    return {"type": "text", "text": text}


def media_block(mime_type: str, data: str) -> JsonObject:
    kind = mime_type.partition("/")[0]
    if kind in ("image", "audio"):
        return {"type": kind, "mimeType": mime_type, "data": data}
    return {"type": "resource", "resource": {"uri": "file:///output", "mimeType": mime_type, "blob": data}}


def data_url_block(url: object) -> JsonObject | None:
    match = re.fullmatch(r"data:([^;,]+);base64,(.*)", url, re.DOTALL) if isinstance(url, str) else None
    return media_block(match[1], match[2]) if match else None


# Slow tools can fill the event loop's own pool, which has only a few threads.
_threads = ThreadPoolExecutor(MAX_CONNECTIONS, thread_name_prefix="quarantine")


async def in_thread(request: Callable[[], T]) -> T:
    """Makes a request without blocking the event loop. That costs less than an asynchronous HTTP client does."""
    return await asyncio.get_running_loop().run_in_executor(_threads, contextvars.copy_context().run, request)
