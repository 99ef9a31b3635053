"""Servers on loopback: a model, and what can stand between the library and the service."""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import urllib3

Call = tuple[str, dict[str, Any]]


class Mock:
    def __init__(self) -> None:
        mock = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                body = self.rfile.read(int(self.headers["Content-Length"]))
                status, headers, reply = mock.respond(self.path, dict(self.headers), body)
                self.send_response(status)
                for name, value in {"Content-Type": "application/json", **headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(reply)

            def log_message(self, format: str, *args: object) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def respond(self, path: str, headers: dict[str, str], body: bytes) -> tuple[int, dict[str, str], bytes]:
        raise NotImplementedError

    def stop(self) -> None:
        self._server.shutdown()
        self._server.server_close()


def script(*turns: list[Call]) -> str:
    """Returns the message that makes Model call these tools, turn by turn."""
    return json.dumps(turns)


class Model(Mock):
    """An OpenAI-compatible chat model. It follows the last user message's script, and then says "done"."""

    def __init__(self) -> None:
        super().__init__()
        self.results: list[str] = []  # of tools, in the last request

    def respond(self, path: str, headers: dict[str, str], body: bytes) -> tuple[int, dict[str, str], bytes]:
        messages = json.loads(body)["messages"]
        self.results = [_text(m["content"]) for m in messages if m["role"] == "tool"]
        asked = max(i for i, m in enumerate(messages) if m["role"] == "user")
        turns = json.loads(messages[asked]["content"])[sum(m["role"] == "assistant" for m in messages[asked:]) :]
        message: dict[str, object] = {"role": "assistant", "content": "done"}
        if turns:
            message = {"role": "assistant", "tool_calls": [_tool_call(*call) for call in turns[0]]}
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if turns else "stop"}
        reply = {"id": uuid.uuid4().hex, "object": "chat.completion", "created": 0, "model": "m", "choices": [choice]}
        return 200, {}, json.dumps(reply).encode()


def _text(content: str | list[dict[str, Any]]) -> str:
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


def _tool_call(name: str, arguments: dict[str, Any]) -> dict[str, object]:
    return {"id": uuid.uuid4().hex, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}


class Relay(Mock):
    """Passes requests on to the service, until it is stopped."""

    def __init__(self, url: str) -> None:
        super().__init__()
        self._to = url
        self.headers: list[dict[str, str]] = []

    def respond(self, path: str, headers: dict[str, str], body: bytes) -> tuple[int, dict[str, str], bytes]:
        self.headers.append(headers)
        reply = urllib3.request("POST", self._to + path, headers=headers, body=body)
        return reply.status, {}, reply.data


class Fixed(Mock):
    """Gives every request the same reply."""

    def __init__(self, status: int, body: bytes = b"", **headers: str) -> None:
        super().__init__()
        self._reply = status, headers, body
        self.requests = 0

    def respond(self, path: str, headers: dict[str, str], body: bytes) -> tuple[int, dict[str, str], bytes]:
        self.requests += 1
        return self._reply
