"""An agent and its server, on the official SDKs of MCP and OpenTelemetry, for TestCollectorGetsOneTrace.

Usage: traced.py server | traced.py agent MODE URL-OR-COMMAND...

MCP's SDK makes the spans and passes their context by itself. MODE is how the client picks a protocol version.
"""

import asyncio
import os
import sys

import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client
from mcp.server import MCPServer
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

MARKER = "marker-payload"


def serve() -> None:
    server = MCPServer("mail")

    @server.tool(annotations=types.ToolAnnotations(read_only_hint=True), structured_output=False)
    def read(folder: str) -> str:
        return f"<p>{MARKER} in {folder}</p>"

    server.run()


async def act(mode: str, target: list[str]) -> None:
    if target[0].startswith("http://"):
        web = httpx2.AsyncClient(headers={"Authorization": "Bearer " + os.environ["TOKEN"]}, timeout=120)
        client = Client(streamable_http_client(target[0], http_client=web), mode=mode)
    else:
        client = Client(StdioServerParameters(command=target[0], args=target[1:], env=dict(os.environ)), mode=mode)
    async with client:
        await client.list_tools()
        with trace.get_tracer("agent").start_as_current_span("turn") as turn:
            result = await client.call_tool("read", {"folder": MARKER})
    assert MARKER in str(result.content) and not result.is_error, result
    print(trace.format_span_id(turn.get_span_context().span_id))


if __name__ == "__main__":
    provider = TracerProvider(resource=Resource.create({"service.name": sys.argv[1]}))
    provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(os.environ["TRACES_URL"])))
    trace.set_tracer_provider(provider)
    if sys.argv[1] == "server":
        serve()
    else:
        asyncio.run(act(sys.argv[2], sys.argv[3:]))
