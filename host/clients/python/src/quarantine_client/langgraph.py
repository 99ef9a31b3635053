"""Guards the tools of LangGraph and LangChain agents. A held call is an interrupt, whose value is a Hold."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn, cast, get_args, get_type_hints

from langchain_core.messages import AnyMessage, ToolMessage
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import ArgsSchema, BaseTool, InjectedToolArg, Tool, ToolException
from langchain_core.tools.base import get_all_basemodel_annotations
from langchain_core.utils.function_calling import convert_to_openai_function
from langgraph.errors import GraphDrained, GraphInterrupt, ParentCommand
from langgraph.graph import END
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command, Interrupt, Send
from langsmith import tracing_context
from pydantic import SkipValidation, ValidationError

from ._agent import Endpoint, Quarantine
from ._approver import Allow, Approver
from ._errors import QuarantineError
from ._guard import Guard, Hold, Refused, data_url_block, describe, distinct, in_thread, media_block, text_block
from ._replies import Admitted, Allowed, Held, JsonObject, Media, Resource, Text
from ._scope import Scope

if TYPE_CHECKING:
    from mcp import ClientSession
    from mcp.types import CallToolResult

__all__ = ["answer", "guard", "guard_mcp", "holds", "route_calls"]


def guard(
    tool: BaseTool,
    quarantine: Quarantine,
    *,
    server: str,
    scope: Scope | Callable[[RunnableConfig], Scope],
    read_only: bool = False,
) -> BaseTool:
    """Returns a tool that runs this one only if the gate allows it, and gives the model only what is admitted.

    server is the tool's name in the policy. read_only is your word that the tool changes nothing.
    """
    if not isinstance(tool, BaseTool):
        raise QuarantineError("guard takes a BaseTool, such as @tool makes")
    func = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
    return _GuardedTool(
        name=tool.name,
        description=tool.description,
        args_schema=_schema(tool),
        return_direct=tool.return_direct,
        tags=tool.tags,
        metadata=tool.metadata,
        extras=tool.extras,
        tool=tool,
        func=func,
        injected=_injected_names(tool, func),
        requests=Guard(quarantine, server, tool.name, scope, read_only),
    )


async def guard_mcp(
    session: "ClientSession", endpoint: Endpoint, *, scope: Scope | Callable[[RunnableConfig], Scope]
) -> list[BaseTool]:
    """Returns the tools of a session that is connected to endpoint. It needs the extra langgraph-mcp.

    The service guards their calls. This puts each call in its run's conversation, and makes a hold an interrupt.
    """
    from langchain_mcp_adapters.interceptors import MCPToolCallRequest
    from langchain_mcp_adapters.tools import load_mcp_tools

    async def call_tool(request: MCPToolCallRequest, handler: object) -> "CallToolResult":
        """Takes the place of the adapter's handler, which cannot send _meta."""
        requests = Guard(endpoint.quarantine, endpoint.server, request.name, scope)
        run_scope = requests.scope_of(ensure_config())
        result = await session.call_tool(request.name, request.args, meta=endpoint.meta(run_scope))
        was_held = "approval" in (result.meta or {}).get("quarantine/clearance", {})
        if was_held and (approval := await in_thread(lambda: requests.waits_for(run_scope, request.args))):
            _interrupt(approval, request.name, request.args)
        return result

    return await load_mcp_tools(session, tool_interceptors=[call_tool])


def holds(interrupts: Iterable[Interrupt]) -> list[Hold]:
    """Picks the held calls out of a run's interrupts."""
    values = [(interrupt.id, interrupt.value) for interrupt in interrupts]
    return distinct(cast(Hold, value) for id, value in values if isinstance(value, dict) and value.get("id") == id)


def answer(hold: Hold, approver: Approver, allow: Allow) -> Command[Any]:
    """Gives a person's answer to the service, and returns the command that resumes the graph. It blocks."""
    approver.answer(hold["approval"] or "", allow)
    return Command(resume={hold["id"]: allow})


def route_calls(state: Mapping[str, Sequence[AnyMessage]]) -> list[Send] | str:
    """Replaces tools_condition. It makes each call a task of the node "tools", as create_agent does.

    LangGraph resumes a task from its start, so calls that share one with a held call would run again.
    """
    calls = getattr(state["messages"][-1], "tool_calls", [])
    return [Send("tools", [call]) for call in calls] or END


def _interrupt(approval: str, tool: str, arguments: JsonObject) -> NoReturn:
    """Interrupts the graph. A resumed call asks the gate again, and reads no value.

    interrupt() pairs values with calls by their order, so a tool's own question would get this one's answer.
    """
    task = ensure_config()["configurable"].get("checkpoint_ns")
    if task is None:
        raise QuarantineError(f"the call is held ({approval}), and only a graph can wait; run the tool in one")
    id = Interrupt.from_ns(None, f"{task}|{approval}").id
    raise GraphInterrupt([Interrupt(Hold(id=id, approval=approval, tool=tool, arguments=arguments), id=id)])


def _schema(tool: BaseTool) -> ArgsSchema:
    if tool.args_schema is not None:
        return tool.args_schema
    if isinstance(tool, Tool):  # it takes one string, under a name that only this conversion knows
        return dict(convert_to_openai_function(tool)["parameters"])
    return tool.get_input_schema()


def _injected_names(tool: BaseTool, func: Callable[..., object] | None) -> frozenset[str]:
    """Returns the parameters that the graph fills, and the model does not."""

    def is_marker(mark: object) -> bool:
        return issubclass(mark if isinstance(mark, type) else type(mark), InjectedToolArg)

    hints = get_type_hints(func, include_extras=True) if func else {}
    hints |= get_all_basemodel_annotations(tool.get_input_schema())
    return frozenset(name for name, hint in hints.items() if any(map(is_marker, get_args(hint))))


@dataclass(frozen=True)
class _Call:
    id: str | None
    scope: Scope
    arguments: JsonObject  # the model's
    injected: dict[str, object]


class _GuardedTool(BaseTool):
    """The run's callbacks and streams see this tool, and so only the model's arguments and the admitted output."""

    tool: BaseTool
    func: Callable[..., object] | None  # ToolNode reads its annotations to know what to inject
    injected: frozenset[str]
    requests: SkipValidation[Guard[RunnableConfig]]

    def _to_args_and_kwargs(
        self, tool_input: str | dict[str, Any], tool_call_id: str | None
    ) -> tuple[tuple[str, ...], dict[str, Any]]:
        """Leaves validation to the tool, which gets a handle's text in its place."""
        given = {next(iter(self.args), "input"): tool_input} if isinstance(tool_input, str) else tool_input
        return (), {"given": given, "call_id": tool_call_id}

    def _run(self, given: dict[str, Any], call_id: str | None, config: RunnableConfig) -> object:
        call = self._call(given, call_id, config)
        decision = self.requests.gate(call.scope, call.arguments)
        if not isinstance(decision, Allowed):
            return self._stop(call, decision)
        try:
            with tracing_context(enabled=False):
                output = self.tool.run(decision.arguments | call.injected, **_unobserved(config, call_id))
        except (GraphInterrupt, GraphDrained):
            raise
        except Exception as error:  # noqa: BLE001 - its text is output too
            output = error
        return self._release(call, decision, output)

    async def _arun(self, given: dict[str, Any], call_id: str | None, config: RunnableConfig) -> object:
        call = self._call(given, call_id, config)
        decision = await in_thread(lambda: self.requests.gate(call.scope, call.arguments))
        if not isinstance(decision, Allowed):
            return self._stop(call, decision)
        try:
            with tracing_context(enabled=False):
                output = await self.tool.arun(decision.arguments | call.injected, **_unobserved(config, call_id))
        except (GraphInterrupt, GraphDrained):
            raise
        except Exception as error:  # noqa: BLE001 - its text is output too
            output = error
        return await in_thread(lambda: self._release(call, decision, output))

    def _call(self, given: dict[str, Any], call_id: str | None, config: RunnableConfig) -> _Call:
        injected = {k: v for k, v in given.items() if k in self.injected or isinstance(v, ToolRuntime)}
        arguments = {k: v for k, v in given.items() if k not in injected}
        return _Call(call_id, self.requests.scope_of(config), arguments, injected)

    def _stop(self, call: _Call, decision: Held | Refused) -> object:
        if isinstance(decision, Held) and not decision.declined:
            _interrupt(decision.approval, self.name, call.arguments)
        return self._reply(call, decision.reason, failed=True)

    def _release(self, call: _Call, decision: Allowed, output: object) -> object:
        if isinstance(output, ParentCommand) or not isinstance(output, ToolMessage | Exception):
            raise QuarantineError("a guarded tool cannot return a Command, which cannot be admitted; return a value")
        if isinstance(output, Exception):
            admitted = self.requests.admit(call.scope, decision.call, _describe(output), failed=True)
            if isinstance(output, ValidationError):  # which ToolNode shows the model, so that it can try again
                return self._reply(call, admitted.text, failed=True)
            failure = ToolException(admitted.text)
            failure.__context__ = output
            raise failure from None  # a tracer records the causes that a traceback shows
        failed = output.status == "error"
        content = output.content if isinstance(output.content, str) else [_block(part) for part in output.content]
        admitted = self.requests.admit(call.scope, decision.call, content, failed)
        return self._reply(call, _content(admitted), failed=failed)  # a call has one result, so no artifact

    def _reply(self, call: _Call, content: str | list[str | dict[str, Any]], *, failed: bool) -> object:
        if call.id is None:
            return content
        status = "error" if failed else "success"
        return ToolMessage(content, tool_call_id=call.id, name=self.name, status=status)


def _unobserved(config: RunnableConfig, call_id: str | None) -> dict[str, Any]:
    """Returns the options of the tool's own run. A tool that hands its config on must not hand on the callbacks."""
    return {"config": config | {"callbacks": []}, "tool_call_id": call_id or "call"}


def _describe(error: Exception) -> str:
    """Leaves out the values that validation quotes: they can be injected ones, which the model must not see."""
    if isinstance(error, ValidationError):
        return "Invalid arguments: " + error.json(include_url=False, include_context=False, include_input=False)
    return describe(error)


def _block(part: str | dict[str, Any]) -> JsonObject:
    """A part that only points to its bytes becomes text: the model's provider would fetch them unseen."""
    match part:
        case str(text) | {"type": "text", "text": str(text)}:
            return text_block(text)
        case {"base64": str(data), "mime_type": str(mime_type)}:
            return media_block(mime_type, data)
        case {"image_url": {"url": url}} | {"image_url": url} if block := data_url_block(url):
            return block
    return text_block(json.dumps(part, ensure_ascii=False, default=str, skipkeys=True))


def _content(admitted: Admitted) -> str | list[str | dict[str, Any]]:
    return admitted.text if admitted.is_text else [_part(block) for block in admitted.result.content]


def _part(block: Text | Media | Resource) -> dict[str, Any]:
    if isinstance(block, Text):
        return {"type": "text", "text": block.text}
    if isinstance(block, Media):
        return {"type": block.type, "base64": block.data, "mime_type": block.mime_type}
    return {"type": "file", "base64": block.resource.blob, "mime_type": block.resource.mime_type}
