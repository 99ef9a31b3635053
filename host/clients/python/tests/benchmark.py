"""Prints the median milliseconds that guarding adds to one tool call with 1 KB of output, and the service's share.

Guarded and bare calls alternate. The service's share is the same requests, written straight to a socket.
"""

import asyncio
import json
import socket
import statistics
import time
from collections.abc import Awaitable, Callable
from typing import Any

from agents import FunctionTool, function_tool
from agents.tool_context import ToolContext
from langchain_core.messages import ToolCall
from langchain_core.tools import StructuredTool
from service import AGENT_TOKEN, URL, new_scope, quarantine

from quarantine_client import langgraph, openai_agents

ROUNDS = 1000
OUTPUT = "Some words of a mail. " * 47
ARGUMENTS = {"folder": "inbox"}
scope = new_scope()
connection = socket.create_connection(("127.0.0.1", int(URL.rpartition(":")[2])))
replies = connection.makefile("rb")


def read(folder: str) -> str:
    """Reads a mail."""
    return OUTPUT


async def read_async(folder: str) -> str:
    return OUTPUT


def post(route: str, **members: object) -> Any:
    body = json.dumps({"context": scope.context, **members})
    connection.sendall(
        f"POST /v1/{route} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {AGENT_TOKEN}\r\n"
        f"Quarantine-User: {scope.user}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
    )
    head = list(iter(replies.readline, b"\r\n"))
    assert b" 200 " in head[0]
    [length] = [int(line.split()[1]) for line in head if line.startswith(b"Content-Length")]
    return json.loads(replies.read(length))


async def bare_requests(dry_run: bool) -> None:
    call: dict[str, object] = {"server": "mail", "tool": "read", "arguments": ARGUMENTS, "read_only": True}
    if dry_run:
        post("gate", **call, dry_run=True)
    post("admit", source="mail/read", text=OUTPUT, call=post("gate", **call)["call"])


async def call_as_agents(tool: FunctionTool) -> None:
    """Takes the SDK's two steps, whose cost a whole run's noise would hide."""
    context = ToolContext(None, tool_name="read", tool_call_id="c", tool_arguments=json.dumps(ARGUMENTS))
    if callable(tool.needs_approval):
        assert not await tool.needs_approval(context, ARGUMENTS, "c")
    assert OUTPUT in await tool.on_invoke_tool(context, context.tool_arguments)


async def compare(name: str, call: Callable[[Any], Awaitable[object]], bare: object, guarded: object) -> None:
    steps: list[Callable[[], Awaitable[object]]] = [
        lambda: call(bare),
        lambda: call(guarded),
        lambda: bare_requests(dry_run=name == "agents"),
    ]
    seconds: list[list[float]] = [[] for _ in steps]
    for _ in range(ROUNDS):
        for step, times in zip(steps, seconds, strict=True):
            start = time.perf_counter()
            await step()
            times.append(time.perf_counter() - start)
    without, with_guard, service = (1000 * statistics.median(times) for times in seconds)
    print(f"{name}-added-ms {with_guard - without:.3f}")
    print(f"{name}-service-ms {service:.3f}")


async def main() -> None:
    function = function_tool(read_async, name_override="read")
    guarded_function = openai_agents.guard(function, quarantine, server="mail", scope=scope, read_only=True)
    await compare("agents", call_as_agents, function, guarded_function)

    tool = StructuredTool.from_function(read, read_async)
    guarded = langgraph.guard(tool, quarantine, server="mail", scope=scope, read_only=True)
    call = ToolCall(type="tool_call", name="read", args=ARGUMENTS, id="c")

    async def invoke(tool: StructuredTool) -> None:
        assert OUTPUT in tool.invoke(call).text

    async def ainvoke(tool: StructuredTool) -> None:
        assert OUTPUT in (await tool.ainvoke(call)).text

    await compare("langgraph", invoke, tool, guarded)
    await compare("langgraph-async", ainvoke, tool, guarded)


asyncio.run(main())
