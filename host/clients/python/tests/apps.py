"""The same mail agent in each framework. All that a paused run knows is in a folder, so another process can go on."""

import asyncio
import json
import sys
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import agents
import service
from langchain.agents import create_agent
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.types import Command
from openai import AsyncOpenAI
from pydantic import SecretStr

from quarantine_client import Allow, Approver, Hold, Quarantine, Scope, langgraph, openai_agents

agents.set_tracing_disabled(True)


def agents_model(url: str) -> agents.Model:
    return agents.OpenAIChatCompletionsModel("m", AsyncOpenAI(base_url=url, api_key="none"))


def chat_model(url: str) -> ChatOpenAI:
    return ChatOpenAI(model="m", base_url=url, api_key=SecretStr("none"))


@dataclass
class App(ABC):
    folder: Path
    model_url: str
    scope: Scope
    quarantine: Quarantine = service.quarantine
    while_reading: Callable[[], None] = lambda: None

    @abstractmethod
    def start(self, message: str) -> list[Hold]: ...

    @abstractmethod
    def answer(self, holds: list[Hold], allow: Allow, approver: Approver | None = None) -> list[Hold]: ...

    @abstractmethod
    def approve_in_framework(self, hold: Hold) -> None:
        """Resumes the run with the framework's own yes, of which the service hears nothing."""

    def ran(self) -> list[str]:
        return sorted(file.read_text() for file in self.folder.glob("ran-*"))

    def functions(self) -> list[Callable[..., str]]:
        def note(what: str) -> str:
            (self.folder / f"ran-{uuid.uuid4()}").write_text(what)
            return f"{service.MARKER} {what}"

        def read() -> str:
            """Reads a mail."""
            self.while_reading()
            return note("read")

        def send(to: str) -> str:
            """Sends a mail."""
            return note(f"send {to}")

        def file(body: str) -> str:
            """Files a mail."""
            return note(f"file {body}")

        def limited() -> str:
            """Has a max_calls."""
            return note("limited")

        return [read, send, file, limited]

    @staticmethod
    def is_read_only(name: str) -> bool:
        return name != "send"


class AgentsApp(App):
    def start(self, message: str) -> list[Hold]:
        return asyncio.run(self._run(self._agent(), message))

    def answer(self, holds: list[Hold], allow: Allow, approver: Approver | None = None) -> list[Hold]:
        async def resume() -> list[Hold]:
            agent, state = await self._restore()
            for hold in holds:
                await openai_agents.answer(state, hold, approver or service.approver_of(self.scope), allow)
            return await self._run(agent, state)

        return asyncio.run(resume())

    def approve_in_framework(self, hold: Hold) -> None:
        async def resume() -> None:
            agent, state = await self._restore()
            state.approve(state.get_interruptions()[0], always_approve=True)
            await self._run(agent, state)

        asyncio.run(resume())

    def _agent(self) -> agents.Agent[Any]:
        tools: list[agents.Tool] = [
            openai_agents.guard(
                agents.function_tool(function),
                self.quarantine,
                server="mail",
                scope=lambda run: Scope(**run.context),
                read_only=self.is_read_only(function.__name__),
            )
            for function in self.functions()
        ]
        return agents.Agent("mail", model=agents_model(self.model_url), tools=tools)

    async def _restore(self) -> tuple[agents.Agent[Any], agents.RunState[Any]]:
        agent = self._agent()
        return agent, await agents.RunState.from_string(agent, (self.folder / "state").read_text())

    async def _run(self, agent: agents.Agent[Any], step: str | agents.RunState[Any]) -> list[Hold]:
        context = dict(vars(self.scope)) if isinstance(step, str) else None
        result = await agents.Runner.run(agent, step, context=context)
        (self.folder / "state").write_text(result.to_state().to_string())
        return await openai_agents.holds(result)


class GraphApp(App):
    def start(self, message: str) -> list[Hold]:
        return self._run({"messages": [("user", message)]})

    def answer(self, holds: list[Hold], allow: Allow, approver: Approver | None = None) -> list[Hold]:
        commands = [langgraph.answer(hold, approver or service.approver_of(self.scope), allow) for hold in holds]
        return self._run(commands[-1])

    def approve_in_framework(self, hold: Hold) -> None:
        self._run(Command(resume={hold["id"]: "once"}))

    def _graph(self, checkpointer: SqliteSaver | AsyncSqliteSaver) -> Any:
        tools = [
            langgraph.guard(
                tool(function),
                self.quarantine,
                server="mail",
                scope=lambda config: Scope(config["configurable"]["thread_id"], config["configurable"].get("user", "")),
                read_only=self.is_read_only(function.__name__),
            )
            for function in self.functions()
        ]
        return create_agent(chat_model(self.model_url), tools, checkpointer=checkpointer)

    def _config(self) -> RunnableConfig:
        return {"configurable": {"thread_id": self.scope.context, "user": self.scope.user}}

    def _run(self, step: object) -> list[Hold]:
        with SqliteSaver.from_conn_string(str(self.folder / "state")) as saver:
            return langgraph.holds(self._graph(saver).invoke(step, self._config()).get("__interrupt__", []))


class AsyncGraphApp(GraphApp):
    def _run(self, step: object) -> list[Hold]:
        async def run() -> list[Hold]:
            async with AsyncSqliteSaver.from_conn_string(str(self.folder / "state")) as saver:
                result = await self._graph(saver).ainvoke(step, self._config())
                return langgraph.holds(result.get("__interrupt__", []))

        return asyncio.run(run())


APPS: dict[str, type[App]] = {"agents": AgentsApp, "graph": GraphApp, "async-graph": AsyncGraphApp}

if __name__ == "__main__":  # says yes to runs that another process paused
    for name, folder, model_url, scope, holds in json.load(sys.stdin):
        assert APPS[name](Path(folder), model_url, Scope(**scope)).answer(holds, "once") == []
