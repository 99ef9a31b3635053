"""What a guarded tool does in every framework."""

import json
import subprocess
import sys
from contextvars import ContextVar
from pathlib import Path

import apps
import pytest
from apps import APPS, App
from mocks import Call, Model, Relay, script
from service import AGENT_TOKEN, MARKER, URL, approver_of, handle_in, is_framed, new_scope, quarantine, taint

from quarantine_client import Approver, Quarantine, QuarantineError, Scope

READ: Call = ("read", {})


def send(to: str) -> Call:
    return "send", {"to": f"{to}@work.example"}


@pytest.fixture(params=APPS)
def app(request: pytest.FixtureRequest, tmp_path: Path, model: Model, scope: Scope) -> App:
    return APPS[request.param](tmp_path, model.url, scope)


def test_a_hold_interrupts_and_a_yes_runs_the_call_once(app: App, model: Model) -> None:
    [hold] = app.start(script([READ], [send("a")], [send("a")]))
    [approval] = approver_of(app.scope).list().approvals
    assert (hold["approval"], hold["tool"], hold["arguments"]) == (approval.id, *send("a"))
    assert app.ran() == ["read"]

    assert len(app.answer([hold], "once")) == 1  # the second send
    assert app.ran() == ["read", "send a@work.example"]
    assert [is_framed(MARKER, result) for result in model.results] == [True, True]


def test_a_standing_answer_covers_later_calls(app: App) -> None:
    assert app.answer(app.start(script([READ], [send("a")], [send("a")])), "server") == []
    assert app.ran() == ["read", "send a@work.example", "send a@work.example"]


def test_a_no_ends_the_call_and_its_repeat(app: App, model: Model) -> None:
    assert app.answer(app.start(script([READ], [send("a")], [send("a")])), "no") == []
    assert app.ran() == ["read"]
    assert "declined" in model.results[-1]


def test_the_frameworks_own_yes_runs_nothing(app: App) -> None:
    [hold] = app.start(script([READ], [send("a")]))
    app.approve_in_framework(hold)
    assert app.ran() == ["read"]


def test_a_yes_given_elsewhere_counts(app: App) -> None:
    [hold] = app.start(script([READ], [send("a")]))
    approver_of(app.scope).answer(hold["approval"] or "", "once")
    app.approve_in_framework(hold)
    assert app.ran() == ["read", "send a@work.example"]


def test_only_the_users_approver_answers(app: App) -> None:
    holds = app.start(script([READ], [send("a")]))
    for approver, status in (approver_of(new_scope()), 404), (Approver(URL, AGENT_TOKEN), 403):
        with pytest.raises(QuarantineError) as refusal:
            app.answer(holds, "once", approver)
        assert refusal.value.status == status
    assert app.ran() == ["read"]


def test_parallel_calls_each_run_once(app: App) -> None:
    taint(app.scope)
    holds = app.start(script([send("a"), READ, send("b"), send("c")]))
    assert len(holds) == 3
    first = [hold for hold in holds if hold["arguments"] == send("b")[1]]
    rest = app.answer(first, "once")
    assert app.ran() == ["read", "send b@work.example"]
    assert len(rest) == 2
    assert app.answer(rest, "once") == []
    assert app.ran() == ["read", "send a@work.example", "send b@work.example", "send c@work.example"]


def test_twin_calls_need_a_yes_each(app: App) -> None:
    taint(app.scope)
    second = app.answer(app.start(script([send("a"), send("a")])), "once")
    assert len(app.ran()) == 1
    assert app.answer(second, "once") == []
    assert len(app.ran()) == 2


def test_a_call_counts_once(app: App) -> None:
    limited: Call = ("limited", {})
    assert len(app.start(script([limited], [limited], [limited]))) == 1
    assert app.ran() == ["limited", "limited"]


def test_a_handle_is_replaced_for_the_tool_alone(app: App, model: Model) -> None:
    quarantine.create_context(app.scope, posture="sealed")
    handle = handle_in(quarantine.admit(app.scope, "mail/read", "marker-withheld").text)
    assert app.start(script([("file", {"body": handle})])) == []
    assert app.ran() == ["file marker-withheld"]
    assert "marker" not in model.results[0]
    assert handle_in(model.results[0]) != handle


def test_the_model_hears_of_a_handle_that_does_not_exist(app: App, model: Model) -> None:
    other = new_scope()
    quarantine.create_context(other, posture="sealed")
    handle = handle_in(quarantine.admit(other, "mail/read", "marker-withheld").text)
    assert app.start(script([("file", {"body": handle})])) == []
    assert app.ran() == []
    assert model.results[0].startswith("Not run: ")


def test_a_missing_user_runs_nothing(app: App) -> None:
    app.scope = Scope("chat")
    with pytest.raises(QuarantineError, match="the user must be"):
        app.start(script([READ]))
    assert app.ran() == []


@pytest.mark.parametrize("ran", [[], ["read"]], ids=["before the gate", "before admit"])
def test_nothing_is_released_when_the_service_is_gone(app: App, model: Model, ran: list[str]) -> None:
    relay = Relay(URL)
    app.quarantine = Quarantine(relay.url, AGENT_TOKEN)
    app.while_reading = relay.stop
    if not ran:
        relay.stop()
    with pytest.raises(QuarantineError, match="no reply from quarantine") as error:
        app.start(script([READ]))
    assert ("the tool ran" in str(error.value)) == bool(ran)
    assert app.ran() == ran
    assert model.results == []
    assert not any(MARKER.encode() in file.read_bytes() for file in app.folder.glob("state*"))


def test_each_request_names_the_callers_span(app: App) -> None:
    span: ContextVar[str] = ContextVar("span")  # which is where OpenTelemetry keeps it
    span.set(f"00-{'1' * 32}-{'2' * 16}-01")
    relay = Relay(URL)
    app.quarantine = Quarantine(
        relay.url, AGENT_TOKEN, inject_trace=lambda carrier: carrier.update(traceparent=span.get(), baggage="a=b")
    )
    app.start(script([READ]))
    assert {(sent["traceparent"], sent.get("baggage")) for sent in relay.headers} == {(span.get(), None)}


def test_another_process_resumes(model: Model, tmp_path_factory: pytest.TempPathFactory) -> None:
    paused = {name: make(tmp_path_factory.mktemp(name), model.url, new_scope()) for name, make in APPS.items()}
    runs = [
        (name, str(app.folder), model.url, vars(app.scope), app.start(script([READ], [send("a")])))
        for name, app in paused.items()
    ]
    subprocess.run([sys.executable, apps.__file__], input=json.dumps(runs), text=True, check=True)
    assert [app.ran() for app in paused.values()] == [["read", "send a@work.example"]] * len(APPS)
