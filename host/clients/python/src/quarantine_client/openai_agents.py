"""Guards the tools of the OpenAI Agents SDK. A held call is one of a run's interruptions."""

import copy
import inspect
import json
import mimetypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

from agents import (
    AgentsException,
    FunctionTool,
    ItemHelpers,
    RunContextWrapper,
    RunResult,
    RunResultStreaming,
    RunState,
    ToolApprovalItem,
    ToolOutputFileContent,
    ToolOutputImage,
    ToolOutputText,
    UserError,
    custom_span,
)
from agents.mcp import MCPServer, MCPToolMetaContext, MCPUtil
from agents.tool_context import ToolContext
from openai.types.responses import ResponseFunctionToolCall

from ._agent import Endpoint, Quarantine
from ._approver import Allow, Approver
from ._errors import QuarantineError
from ._guard import Guard, Hold, data_url_block, describe, distinct, in_thread, text_block
from ._replies import Admitted, Allowed, JsonObject, Media, Resource, Text
from ._scope import Scope

__all__ = ["answer", "guard", "guard_mcp", "holds"]

Run = RunContextWrapper[Any]
Part = ToolOutputText | ToolOutputImage | ToolOutputFileContent

_client_scopes: WeakKeyDictionary[MCPServer, object] = WeakKeyDictionary()


def guard(
    tool: FunctionTool,
    quarantine: Quarantine,
    *,
    server: str,
    scope: Scope | Callable[[Run], Scope],
    read_only: bool = False,
) -> FunctionTool:
    """Returns a copy of tool that runs only if the gate allows it, and gives the model only what is admitted.

    server is the tool's name in the policy. read_only is your word that the tool changes nothing.
    """
    if not isinstance(tool, FunctionTool):
        raise QuarantineError("guard takes a FunctionTool, such as @function_tool makes")
    wrapper = _Wrapper(tool, Guard(quarantine, server, tool.name, scope, read_only))
    guarded = copy.copy(tool)
    guarded.needs_approval = wrapper
    guarded.on_invoke_tool = wrapper.invoke
    guarded.output_json_schema = guarded._output_type_adapter = None  # a frame does not fit the tool's type
    return guarded


async def guard_mcp(
    client: MCPServer, endpoint: Endpoint, *, scope: Scope | Callable[[Run], Scope]
) -> list[FunctionTool]:
    """Returns the tools of a client that is connected to endpoint. Give the agent these, and not the client.

    The service guards their calls. This puts each call in its run's conversation, and makes a hold an interruption.
    """
    if _client_scopes.setdefault(client, scope) != scope:  # the last one would stand for the tools of both
        raise QuarantineError("this client already has a scope; to share it among runs, give one scope function")
    any_tool = Guard(endpoint.quarantine, endpoint.server, "", scope)
    own_resolver = client.tool_meta_resolver

    async def resolve_meta(call: MCPToolMetaContext) -> dict[str, Any]:
        own = own_resolver(call) if own_resolver else None
        meta = await own if inspect.isawaitable(own) else own
        return {**(meta or {}), **endpoint.meta(any_tool.scope_of(call.run_context))}

    client.tool_meta_resolver = resolve_meta
    tools = []
    for definition in await client.list_tools():
        tool = MCPUtil.to_function_tool(definition, client, convert_schemas_to_strict=False)
        if not definition.name.startswith("quarantine_"):  # the service's own tools do not pass the gate
            requests = Guard(endpoint.quarantine, endpoint.server, definition.name, scope)
            tool.needs_approval = _Wrapper(copy.copy(tool), requests, endpoint)
        tools.append(tool)
    return tools


async def holds(result: RunResult | RunResultStreaming) -> list[Hold]:
    """Returns what a run is interrupted for, with the id of each call's approval."""
    return distinct([await _hold(item, result.context_wrapper) for item in result.interruptions])


async def answer(state: RunState[Any], hold: Hold, approver: Approver, allow: Allow) -> None:
    """Gives a person's answer to the service, and then to state. Run the state again to go on."""
    item = next((item for item in state.get_interruptions() if _is_for(hold, item)), None)
    if item is None:
        raise QuarantineError("this run is not interrupted for that call; give the state that the hold came with")
    if approval := hold["approval"]:
        await in_thread(lambda: approver.answer(approval, allow))
    if allow in ("once", "server", "always"):
        state.approve(item)
    else:
        state.reject(item)


def _is_for(hold: Hold, item: ToolApprovalItem) -> bool:
    """An id alone is not enough: some models number their calls from the start in each turn."""
    return (hold["id"], hold["tool"], hold["arguments"]) == (item.call_id, item.name, _parse(item.arguments) or {})


async def _hold(item: ToolApprovalItem, run: Run) -> Hold:
    arguments = _parse(item.arguments)
    hold = Hold(id=item.call_id or "", approval=None, tool=item.name or "", arguments=arguments or {})
    settings = {tool.qualified_name: tool.needs_approval for tool in item.agent.tools if isinstance(tool, FunctionTool)}
    wrapper = settings.get(item.qualified_name or "")
    if isinstance(wrapper, _Wrapper) and arguments is not None:
        hold["approval"] = await wrapper.waits_for(run, arguments)
    return hold


class _RunError(QuarantineError, AgentsException):
    """The SDK lets its own exceptions end a run as they are, and wraps all others."""


@contextmanager
def _ending_the_run() -> Iterator[None]:
    try:
        yield
    except QuarantineError as error:
        failure = _RunError(str(error))
        failure.status = error.status
        raise failure from error


class _Wrapper:
    """A guarded tool's needs_approval.

    It only asks what the gate would say. The gate decides in invoke, so nothing has to be kept between the two,
    and an approval that only the framework knows of runs nothing.
    """

    def __init__(self, tool: FunctionTool, requests: Guard[Run], endpoint: Endpoint | None = None) -> None:
        self._tool = tool
        self._requests = requests
        self._endpoint = endpoint

    async def __call__(self, run: Run, arguments: dict[str, Any], call_id: str) -> bool:
        if await self.waits_for(run, arguments):
            return True
        own = self._tool.needs_approval
        if not callable(own):
            return own
        # The SDK asks a person, and not the function, if validation would change the arguments.
        prepare = getattr(self._tool.on_invoke_tool, "prepare_arguments", None)
        prepared = prepare(json.dumps(arguments), self._tool.name) if prepare else None
        if prepared is not None and not prepared.unchanged:
            return True
        needed = own(run, arguments, call_id)
        return bool(await needed if inspect.isawaitable(needed) else needed)

    async def waits_for(self, run: Run, arguments: JsonObject) -> str | None:
        with _ending_the_run():
            scope = self._requests.scope_of(run)
            if self._endpoint:
                self._endpoint.meta(scope)  # which refuses another user's run
            return await in_thread(lambda: self._requests.waits_for(scope, arguments))

    async def invoke(self, context: ToolContext[Any], arguments_json: str) -> str | list[Part]:
        arguments = _parse(arguments_json)
        if arguments is None:
            return "Not run: the arguments are not a JSON object."
        with _ending_the_run():
            scope = self._requests.scope_of(context)
            decision = await in_thread(lambda: self._requests.gate(scope, arguments))
            if not isinstance(decision, Allowed):
                return decision.reason
            try:
                with custom_span("tool", disabled=True):  # the SDK would put an error's own text on the tool's span
                    output = self._content(await self._tool.on_invoke_tool(context, json.dumps(decision.arguments)))
            except Exception as error:  # noqa: BLE001 - the tool's failure_error_function left it to end the run
                text = describe(error)
                admitted = await in_thread(lambda: self._requests.admit(scope, decision.call, text, failed=True))
                raise UserError(f"Error running tool {self._tool.name}: {admitted.text}") from None
            return _output(await in_thread(lambda: self._requests.admit(scope, decision.call, output)))

    def _content(self, output: object) -> str | list[JsonObject]:
        """Returns what the SDK would have shown the model, but with plain data as JSON, which guests can read."""
        if isinstance(output, str):
            return output
        call = ResponseFunctionToolCall(type="function_call", call_id="", name=self._tool.name, arguments="")
        shown = ItemHelpers.tool_call_output_item(
            call,
            output,
            output_json_schema=self._tool.output_json_schema,
            output_type_adapter=self._tool._output_type_adapter,
        )["output"]
        if not isinstance(shown, str):
            return [_block(dict(part)) for part in shown]
        try:
            return json.dumps(output, ensure_ascii=False)
        except (TypeError, ValueError):
            return shown


def _parse(arguments_json: str | None) -> JsonObject | None:
    try:
        arguments = json.loads(arguments_json or "{}")
    except ValueError:
        return None
    return arguments if isinstance(arguments, dict) else None


def _block(part: dict[str, Any]) -> JsonObject:
    """A part that only points to its bytes becomes text: the model's provider would fetch them unseen."""
    if part["type"] == "input_text":
        return text_block(part["text"])
    return data_url_block(part.get("image_url") or part.get("file_data")) or text_block(json.dumps(part))


def _output(admitted: Admitted) -> str | list[Part]:
    return admitted.text if admitted.is_text else [_part(block) for block in admitted.result.content]


def _part(block: Text | Media | Resource) -> Part:
    if isinstance(block, Text):
        return ToolOutputText(text=block.text)
    if isinstance(block, Media):
        mime_type, data = block.mime_type, block.data
    else:
        mime_type, data = block.resource.mime_type, block.resource.blob
    url = f"data:{mime_type};base64,{data}"
    if block.type == "image":
        return ToolOutputImage(image_url=url)
    return ToolOutputFileContent(file_data=url, filename="output" + (mimetypes.guess_extension(mime_type) or ""))
