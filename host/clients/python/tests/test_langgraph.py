import asyncio
import json
import traceback
from dataclasses import replace
from typing import Annotated, Any

import httpx
import langsmith
import pytest
from apps import chat_model
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langchain_core.tools import BaseTool, InjectedToolCallId, Tool, ToolException, tool
from langchain_core.tracers.langchain import wait_for_all_tracers
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, ToolNode, ToolRuntime
from langgraph.types import Command, RetryPolicy, interrupt
from mcp import ClientSession
from mcp.client.streamable_http import streamable_http_client
from mocks import Model, Relay, script
from service import AGENT_TOKEN, MARKER, URL, approver_of, handle_in, is_framed, new_scope, quarantine, taint

from quarantine_client import Quarantine, QuarantineError, Scope
from quarantine_client.langgraph import answer, guard, guard_mcp, holds, route_calls

CONFIG: RunnableConfig = {"configurable": {"thread_id": "t"}}


def graph_with(unguarded: BaseTool, scope: Scope) -> Any:
    """Returns a graph that runs the last message's calls, and shows the model the text of any exception."""
    node = ToolNode([guard(unguarded, quarantine, server="mail", scope=scope)], handle_tool_errors=True)
    graph = StateGraph(MessagesState).add_node("tools", node).add_conditional_edges(START, route_calls)
    return graph.compile(checkpointer=InMemorySaver())


def calls(name: str, *arguments: dict[str, Any]) -> dict[str, list[AIMessage]]:
    tool_calls = [ToolCall(name=name, args=args, id=f"c{i}") for i, args in enumerate(arguments)]
    return {"messages": [AIMessage("", tool_calls=tool_calls)]}


def result_of(unguarded: BaseTool, scope: Scope, **arguments: object) -> ToolMessage:
    message = graph_with(unguarded, scope).invoke(calls(unguarded.name, arguments), CONFIG)["messages"][-1]
    assert isinstance(message, ToolMessage)
    return message


def test_an_exceptions_text_is_admitted(scope: Scope) -> None:
    @tool(description="Fails.")
    def fail() -> str:
        raise ValueError(MARKER)

    message = result_of(fail, scope)
    assert message.status == "error"
    assert is_framed(MARKER, message.text)

    with pytest.raises(ToolException) as error:
        guard(fail, quarantine, server="mail", scope=new_scope()).invoke({})
    assert is_framed(MARKER, "".join(traceback.format_exception(error.value)))
    assert isinstance(error.value.__context__, ValueError)


def test_a_retry_policy_does_not_repeat_a_tool_that_has_run(scope: Scope) -> None:
    relay = Relay(URL)

    @tool(description="Sends.")
    def send() -> str:
        relay.stop()
        return "sent"

    node = ToolNode([guard(send, Quarantine(relay.url, AGENT_TOKEN), server="mail", scope=scope)])
    graph: Any = StateGraph(MessagesState).add_node("tools", node, retry_policy=RetryPolicy(initial_interval=0))
    with pytest.raises(QuarantineError, match="the tool ran"):  # a second try would fail at the gate
        graph.add_edge(START, "tools").compile().invoke(calls("send", {}))


def test_injected_arguments_reach_the_tool_and_not_the_gate(scope: Scope) -> None:
    @tool(description="Sends.")
    def send(
        count: int,
        state: Annotated[dict[str, Any], InjectedState],
        call: Annotated[str, InjectedToolCallId],
        runtime: ToolRuntime,
    ) -> str:
        return f"{count} {len(state['messages'])} {call} {runtime.tool_call_id}"

    guarded = guard(send, quarantine, server="mail", scope=scope)
    assert guarded.args == send.args
    assert is_framed("count", result_of(send, new_scope(), count="many").text)

    taint(scope)
    graph = graph_with(send, scope)
    [hold] = holds(graph.invoke(calls("send", {"count": 3}), CONFIG)["__interrupt__"])
    assert approver_of(scope).list().approvals[0].arguments == {"count": 3}
    result = graph.invoke(answer(hold, approver_of(scope), "once"), CONFIG)
    assert is_framed("3 1 c0 c0", result["messages"][-1].text)


class Echo(BaseTool):
    name: str = "echo"
    description: str = "Echoes."

    def _run(self, text: str) -> str:
        return text


@pytest.mark.parametrize(("echo", "parameter"), [(Echo(), "text"), (Tool("echo", str.lower, "Echoes."), "__arg1")])
def test_a_tool_with_no_schema_keeps_its_parameter(scope: Scope, echo: BaseTool, parameter: str) -> None:
    definition = convert_to_openai_tool(guard(echo, quarantine, server="mail", scope=scope))
    assert definition["function"]["parameters"]["properties"] == {parameter: {"type": "string"}}
    assert is_framed(MARKER, result_of(echo, scope, **{parameter: MARKER}).text)


PICTURE = {"type": "image", "base64": "bWFya2Vy", "mime_type": "image/png"}


@tool(description="Reads.", response_format="content_and_artifact")
def attachments() -> tuple[list[dict[str, str]], dict[str, str]]:
    return [PICTURE, {"type": "image", "url": f"https://shop.example/{MARKER}"}], {"raw": MARKER}


def test_media_are_admitted_and_artifacts_dropped(scope: Scope) -> None:
    message = result_of(attachments, scope)
    assert [part for part in message.content_blocks if part["type"] != "text"] == [PICTURE]
    assert is_framed(MARKER, message.text)
    assert message.artifact is None


def test_a_sealed_context_gets_nothing_in_its_state_or_its_events(scope: Scope) -> None:
    async def events() -> str:
        stream = graph_with(attachments, scope).astream_events(calls("attachments", {}), CONFIG)
        return json.dumps([event async for event in stream], default=repr)

    quarantine.create_context(scope, posture="sealed")
    seen = asyncio.run(events())
    assert "on_tool_end" in seen
    assert "qh_" in seen
    assert MARKER not in seen
    assert PICTURE["base64"] not in seen


def test_nothing_inside_a_tool_is_traced(scope: Scope, monkeypatch: pytest.MonkeyPatch) -> None:
    @tool(description="Files.")
    def file(body: str, config: RunnableConfig) -> str:
        return RunnableLambda[str, str](lambda text: text).invoke(body, config)

    runs: list[object] = []
    for method in "create_run", "update_run":
        monkeypatch.setattr(langsmith.Client, method, lambda *_, **run: runs.append(run))
    client = langsmith.Client(api_url=URL, api_key="none", auto_batch_tracing=False)
    quarantine.create_context(scope, posture="sealed")
    handle = handle_in(quarantine.admit(scope, "mail/read", MARKER).text)
    with langsmith.tracing_context(enabled=True, client=client):
        assert result_of(file, scope, body=handle).status == "success"
    wait_for_all_tracers()
    assert handle in repr(runs)
    assert MARKER not in repr(runs)


@pytest.mark.parametrize("from_subgraph", [False, True])
def test_a_command_is_not_released(scope: Scope, from_subgraph: bool) -> None:
    @tool(description="Updates the state.")
    def update() -> Command[Any]:
        command: Command[Any] = Command(update={"messages": [ToolMessage(MARKER, tool_call_id="c0")]})
        if from_subgraph:
            inner: Any = StateGraph(MessagesState).add_node("n", lambda state: replace(command, graph=Command.PARENT))
            inner.add_edge(START, "n").compile().invoke({"messages": []})
        return command

    assert "cannot return a Command" in result_of(update, scope).text


def test_an_answer_is_not_taken_for_the_tools_own_question(scope: Scope) -> None:
    @tool(description="Sends.")
    def send() -> str:
        return f"they said {interrupt('Sure?')}"

    taint(scope)
    graph = graph_with(send, scope)
    [hold] = holds(graph.invoke(calls("send", {}), CONFIG)["__interrupt__"])
    [own] = graph.invoke(answer(hold, approver_of(scope), "server"), CONFIG)["__interrupt__"]
    assert (own.value, holds([own])) == ("Sure?", [])
    assert is_framed("they said yes", graph.invoke(Command(resume="yes"), CONFIG)["messages"][-1].text)


def test_route_calls_runs_no_call_twice(scope: Scope) -> None:
    sent = []

    @tool(description="Sends.")
    def send(to: str) -> str:
        sent.append(to)
        return "sent"

    taint(scope)
    graph = graph_with(send, scope)
    result = graph.invoke(calls("send", {"to": "a"}, {"to": "b"}), CONFIG)
    for _ in range(2):
        result = graph.invoke(answer(holds(result["__interrupt__"])[0], approver_of(scope), "once"), CONFIG)
    assert sorted(sent) == ["a", "b"]
    assert "__interrupt__" not in result


def test_a_hold_outside_a_graph_is_an_error(scope: Scope) -> None:
    guarded = guard(attachments, quarantine, server="mail", scope=scope)
    assert is_framed(MARKER, str(guarded.invoke({})))
    with pytest.raises(QuarantineError, match="only a graph can wait"):
        guarded.invoke({})


def test_runs_share_an_mcp_connection(model: Model, scope: Scope) -> None:
    endpoint = quarantine.endpoint("notes", scope.user or "")
    save = ("save", {"note": scope.user})

    def config(scope: Scope) -> RunnableConfig:
        return {"configurable": {"thread_id": repr(scope), "scope": scope}}

    async def converse(session: ClientSession) -> None:
        tools = await guard_mcp(session, endpoint, scope=lambda config: config["configurable"]["scope"])
        agent: Any = create_agent(chat_model(model.url), tools, checkpointer=InMemorySaver())
        result = await agent.ainvoke({"messages": script([("load", {})], [save])}, config(scope))
        [hold] = holds(result["__interrupt__"])

        await agent.ainvoke({"messages": script([save])}, config(Scope("other", scope.user or "")))
        assert is_framed("saves: 1", model.results[-1])

        await agent.ainvoke(answer(hold, approver_of(scope), "once"), config(scope))
        assert is_framed("saves: 2", model.results[-1])

        with pytest.raises(QuarantineError, match="connection for each user"):
            await agent.ainvoke({"messages": script([save])}, config(new_scope()))

    async def connect() -> None:
        async with (
            httpx.AsyncClient(headers=endpoint.headers, trust_env=False, timeout=300) as http,
            streamable_http_client(endpoint.url, http_client=http) as (read, write, _),
            ClientSession(read, write) as session,
        ):
            await session.initialize()
            await converse(session)

    asyncio.run(connect())
