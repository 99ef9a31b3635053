import asyncio
import functools
import json
import traceback
from typing import Any
from unittest.mock import Mock

import httpx
import pytest
from agents import (
    Agent,
    FunctionTool,
    RunContextWrapper,
    Runner,
    RunResult,
    RunState,
    ToolOutputFileContent,
    ToolOutputImage,
    UserError,
    function_tool,
    set_trace_processors,
    set_tracing_disabled,
)
from agents.mcp import MCPServerStreamableHttp
from agents.testing import ScriptedModel, assistant_message, function_call
from agents.tracing.processor_interface import TracingProcessor
from apps import agents_model
from mocks import Model, script
from pydantic import BaseModel
from service import MARKER, approver_of, is_framed, new_scope, quarantine, taint

from quarantine_client import QuarantineError, Scope
from quarantine_client.openai_agents import answer, guard, guard_mcp, holds

PICTURE = "data:image/png;base64,bWFya2Vy"
DOCUMENT = "data:application/pdf;base64,bWFya2Vy"


def agent_with(tool: FunctionTool, scope: Scope, **arguments: object) -> Agent[Any]:
    """Returns an agent whose model calls tool once."""
    model = ScriptedModel([[function_call(tool.name, arguments, call_id="c1")], [assistant_message("done")]])
    return Agent("mail", model=model, tools=[guard(tool, quarantine, server="mail", scope=scope)])


def run(agent: Agent[Any], step: str | RunState[Any] = "go") -> RunResult:
    return asyncio.run(Runner.run(agent, step))


def shown(result: RunResult) -> Any:
    """Returns the tool's output as the model got it."""
    [output] = [dict(item)["output"] for item in result.to_input_list() if item.get("type") == "function_call_output"]
    return output


def fail() -> str:
    raise ValueError(MARKER)


def test_the_text_of_a_handled_error_is_admitted(scope: Scope) -> None:
    tool = function_tool(fail, failure_error_function=lambda _, error: str(error))
    assert is_framed(MARKER, shown(run(agent_with(tool, scope))))


def test_the_text_of_an_error_that_ends_the_run_is_admitted(scope: Scope) -> None:
    with pytest.raises(UserError) as error:
        run(agent_with(function_tool(fail, failure_error_function=None), scope))
    assert is_framed(MARKER, "".join(traceback.format_exception(error.value)))


def test_a_trace_has_only_the_admitted_text_of_an_error(scope: Scope) -> None:
    processor = Mock(TracingProcessor)
    set_trace_processors([processor])
    set_tracing_disabled(False)
    try:
        run(agent_with(function_tool(fail, failure_error_function=lambda _, error: str(error)), scope))
    finally:
        set_tracing_disabled(True)
    assert is_framed(MARKER, repr([call.args[0].export() for call in processor.on_span_end.call_args_list]))


def test_an_answer_is_not_for_another_call_with_the_same_id(scope: Scope) -> None:
    @function_tool(needs_approval=True)
    def send(to: str) -> str:
        return "sent"

    [seen] = asyncio.run(holds(run(agent_with(send, scope, to="a"))))
    other = run(agent_with(send, scope, to="b")).to_state()
    with pytest.raises(QuarantineError, match="not interrupted for that call"):
        asyncio.run(answer(other, seen, approver_of(scope), "once"))


class Mail(BaseModel):
    subject: str


def test_typed_and_plain_data_are_admitted_as_json(scope: Scope) -> None:
    for tool in (
        function_tool(lambda: Mail(subject=MARKER), name_override="read", output_type=Mail),
        function_tool(lambda: {"subject": MARKER}, name_override="read"),
    ):
        assert is_framed(f'"{MARKER}"', shown(run(agent_with(tool, new_scope()))))


@function_tool
def attachments() -> list[ToolOutputImage | ToolOutputFileContent]:
    return [
        ToolOutputImage(image_url=PICTURE),
        ToolOutputFileContent(file_data=DOCUMENT, filename=MARKER),
        ToolOutputImage(image_url=f"https://shop.example/{MARKER}"),
    ]


def test_media_are_admitted(scope: Scope) -> None:
    parts = shown(run(agent_with(attachments, scope)))
    assert [part for part in parts if part["type"] != "input_text"] == [
        {"type": "input_image", "image_url": PICTURE},
        {"type": "input_file", "file_data": DOCUMENT, "filename": "output.pdf"},
    ]
    assert is_framed(MARKER, json.dumps(parts))


def test_a_sealed_context_gets_no_media(scope: Scope) -> None:
    quarantine.create_context(scope, posture="sealed")
    output = shown(run(agent_with(attachments, scope)))
    assert "qh_" in output
    assert MARKER not in output


@pytest.mark.parametrize("tainted", [False, True])
def test_a_tools_own_approval_stays_and_takes_the_same_answer(scope: Scope, tainted: bool) -> None:
    if tainted:
        taint(scope)
    agent = agent_with(function_tool(lambda: MARKER, name_override="send", needs_approval=True), scope)
    result = run(agent)
    [hold] = asyncio.run(holds(result))
    assert (hold["approval"] is not None) == tainted
    state = result.to_state()
    asyncio.run(answer(state, hold, approver_of(scope), "once"))
    assert is_framed(MARKER, shown(run(agent, state)))


@pytest.mark.parametrize(("amount", "asks"), [(5, False), (500, True), ("500", True)])
def test_a_tools_own_approval_function_stays(scope: Scope, amount: object, asks: bool) -> None:
    async def is_large(run: RunContextWrapper[Any], arguments: dict[str, Any], call_id: str) -> bool:
        return bool(arguments["amount"] == 500)

    @function_tool(needs_approval=is_large)
    def pay(amount: int) -> str:
        return "paid"

    assert bool(run(agent_with(pay, scope, amount=amount)).interruptions) == asks


def test_a_streamed_run_is_interrupted(scope: Scope) -> None:
    async def stream() -> None:
        result = Runner.run_streamed(agent_with(function_tool(lambda: "sent", name_override="send"), scope), "go")
        async for _ in result.stream_events():
            pass
        [hold] = await holds(result)
        assert hold["approval"] == approver_of(scope).list().approvals[0].id

    taint(scope)
    asyncio.run(stream())


def test_a_sub_agents_hold_interrupts_the_run(scope: Scope) -> None:
    taint(scope)
    inner = agent_with(function_tool(lambda: "sent", name_override="send"), scope)
    model = ScriptedModel([[function_call("mail", {"input": "go"}, call_id="c0")], [assistant_message("done")]])
    outer = Agent[Any]("outer", model=model, tools=[inner.as_tool("mail", "Does mail.")])
    result = run(outer)
    [hold] = asyncio.run(holds(result))
    assert hold["approval"]
    state = result.to_state()
    asyncio.run(answer(state, hold, approver_of(scope), "once"))
    assert run(outer, state).interruptions == []
    assert approver_of(scope).list().approvals == []


def test_runs_share_an_mcp_connection(model: Model, scope: Scope) -> None:
    endpoint = quarantine.endpoint("notes", scope.user or "")
    save = ("save", {"note": scope.user})
    direct: Any = functools.partial(httpx.AsyncClient, trust_env=False)

    async def converse() -> None:
        async with MCPServerStreamableHttp(
            {"url": endpoint.url, "headers": endpoint.headers, "httpx_client_factory": direct}
        ) as client:
            tools = await guard_mcp(client, endpoint, scope=lambda run: run.context)
            agent = Agent[Scope]("notes", model=agents_model(model.url), tools=[*tools])
            result = await Runner.run(agent, script([("load", {})], [("load", {})], [save]), context=scope)
            [hold] = await holds(result)

            clean = await Runner.run(agent, script([save]), context=Scope("other", scope.user or ""))
            assert clean.interruptions == []
            assert is_framed("saves: 1", model.results[-1])

            state = result.to_state()
            await answer(state, hold, approver_of(scope), "once")
            await Runner.run(agent, state)
            assert is_framed("saves: 2", model.results[-1])

            with pytest.raises(QuarantineError, match="connection for each user"):
                await Runner.run(agent, script([save]), context=new_scope())
            with pytest.raises(QuarantineError, match="already has a scope"):
                await guard_mcp(client, endpoint, scope=scope)

    asyncio.run(converse())
