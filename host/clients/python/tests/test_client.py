import threading
from typing import Any

import pytest
from mocks import Fixed
from service import AGENT_TOKEN, MARKER, URL, approver, approver_of, handle_in, is_framed, quarantine, taint

from quarantine_client import Allowed, Held, Quarantine, QuarantineError, Scope

MAIL = {"to": "a@work.example"}


@pytest.mark.parametrize("name", [None, "", " u1", "u1 ", "u1\n", 7])
def test_a_name_that_could_merge_users_is_refused(name: Any) -> None:
    with pytest.raises(QuarantineError):
        Scope("chat", name)
    with pytest.raises(QuarantineError):
        Scope(name)
    with pytest.raises(QuarantineError):
        approver.for_user(name)
    with pytest.raises(QuarantineError):
        quarantine.endpoint("notes", name)


def test_users_are_apart(scope: Scope) -> None:
    other = Scope(scope.context, f"é名 {scope.user}")
    taint(other)
    assert isinstance(quarantine.gate(scope, "mail", "send", MAIL), Allowed)
    assert isinstance(quarantine.gate(other, "mail", "send", MAIL), Held)
    assert approver_of(scope).list().approvals == []
    assert [approval.user for approval in approver_of(other).list().approvals] == [other.user]
    with pytest.raises(QuarantineError):
        approver_of(scope).for_user("u2")


def test_wait_returns_a_new_hold(scope: Scope) -> None:
    taint(scope)
    cursor = approver_of(scope).list().cursor
    threading.Timer(0.05, quarantine.gate, [scope, "mail", "send", MAIL]).start()
    assert [approval.arguments for approval in approver_of(scope).wait(cursor).approvals] == [MAIL]


def test_the_agent_learns_of_an_answer(scope: Scope) -> None:
    taint(scope)
    held = quarantine.gate(scope, "mail", "send", MAIL)
    assert isinstance(held, Held)
    assert approver_of(scope).get(held.approval).arguments == MAIL
    threading.Timer(0.05, approver.answer, [held.approval, "no"]).start()
    assert quarantine.wait(scope, held.approval).state == "denied"
    with pytest.raises(QuarantineError, match="not an approval's id"):
        approver.answer("..", "once")


def test_arguments_and_odd_text_arrive_whole(scope: Scope) -> None:
    arguments = {"big": 2**70 + 1, "none": None, "half": 0.5, "text": "é名"}
    allowed = quarantine.gate(scope, "mail", "send", arguments)
    assert isinstance(allowed, Allowed)
    assert allowed.arguments == arguments
    assert is_framed(MARKER, quarantine.admit(scope, "mail/send", MARKER + "\ud800", call=allowed.call).text)


def test_a_sealed_context_derives_a_value(scope: Scope) -> None:
    quarantine.create_context(scope, posture="sealed")
    handle = handle_in(quarantine.admit(scope, "mail/read", f"{MARKER} 42").text)
    total = quarantine.derive(scope, handle, "regex", {"pattern": "[0-9]+", "first": True}, {"type": "integer"})
    assert (total.verdict, total.text) == ("cleared", "42")
    assert MARKER not in quarantine.read(scope, handle).text
    with pytest.raises(QuarantineError, match=r"\[model\]"):
        quarantine.ask(scope, handle, "Is it a bill?", {"type": "boolean"})


def test_a_long_output_is_read_by_pages(scope: Scope) -> None:
    first = quarantine.admit(scope, "mail/read", "A line.\n" * 6000 + MARKER).text
    assert MARKER not in first
    assert is_framed(MARKER, quarantine.read(scope, handle_in(first), page=2).text)


def test_the_token_goes_to_no_redirect_or_proxy(scope: Scope, monkeypatch: pytest.MonkeyPatch) -> None:
    elsewhere = Fixed(200)
    with pytest.raises(QuarantineError, match="HTTP 307"):
        Quarantine(Fixed(307, Location=elsewhere.url).url, AGENT_TOKEN).gate(scope, "mail", "send", MAIL)
    for name in "http_proxy", "HTTP_PROXY", "ALL_PROXY":
        monkeypatch.setenv(name, elsewhere.url)
    assert isinstance(Quarantine(URL, AGENT_TOKEN).gate(scope, "mail", "send", MAIL), Allowed)
    assert elsewhere.requests == 0


@pytest.mark.parametrize("body", [b"marker", b"{}", b'{"decision": "allow"}', b'{"decision": "marker"}'])
def test_a_strange_reply_allows_nothing_and_is_not_quoted(scope: Scope, body: bytes) -> None:
    with pytest.raises(QuarantineError, match="is not quarantine's") as error:
        Quarantine(Fixed(200, body).url, AGENT_TOKEN).gate(scope, "mail", "send", MAIL)
    assert "marker" not in str(error.value)


@pytest.mark.parametrize(
    ("url", "token"), [("127.0.0.1:1", "t"), ("http://u:marker@127.0.0.1:1", "t"), (URL, ""), (URL, "a\nmarker")]
)
def test_bad_settings_are_refused_and_not_quoted(url: str, token: str) -> None:
    with pytest.raises(QuarantineError) as error:
        Quarantine(url, token)
    assert "marker" not in str(error.value)
