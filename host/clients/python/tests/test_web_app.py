"""Runs the application of docs/web-app.md as that page does."""

import html
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest
import urllib3
from mocks import Call, Model, Relay, script
from service import URL, approver

APPLICATION = Path(__file__).parents[4] / "docs" / "examples" / "web_app.py"
MARKUP = "<i>marker</i>"


@dataclass
class Site:
    url: str
    outbox: Path
    relay: Relay

    def get(self, user: str, password: str | None = None) -> urllib3.BaseHTTPResponse:
        return urllib3.request("GET", self.url, headers=self._sign_in(user, password))

    def page(self, user: str) -> str:
        return self.get(user).data.decode()

    def holds(self, user: str) -> list[str]:
        return re.findall(r'name=once value="(\w+)"', self.page(user))

    def sent(self) -> list[str]:
        return re.findall("Mail to '(.*?)'", self.outbox.read_text())

    def post(self, user: str, origin: str | None = None, **form: str) -> int:
        headers = self._sign_in(user, None) | {"Origin": self.url if origin is None else origin}
        return urllib3.request("POST", self.url, fields=form, headers=headers, redirect=False, timeout=60).status

    def _sign_in(self, user: str, password: str | None) -> dict[str, str]:
        return urllib3.make_headers(basic_auth=f"{user}:{f'password-{user}' if password is None else password}")


@pytest.fixture
def site(model: Model, tmp_path: Path) -> Iterator[Site]:
    (tmp_path / APPLICATION.name).write_bytes(APPLICATION.read_bytes())
    relay = Relay(URL)
    settings = {"MODEL": "openai:m", "OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "k", "QUARANTINE_URL": relay.url}
    env = os.environ | settings | {"U1_PASSWORD": "password-u1", "U2_PASSWORD": "password-u2"}
    command = [sys.executable, "-m", "flask", "--app", "web_app", "run", "--port", "0"]
    with (
        open(tmp_path / "outbox", "w") as outbox,
        subprocess.Popen(command, cwd=tmp_path, env=env, stdout=outbox, stderr=subprocess.PIPE, text=True) as flask,
    ):
        try:
            url = next(found[0] for line in flask.stderr or [] if (found := re.search(r"http://[\d.:]+", line)))
            yield Site(url, tmp_path / "outbox", relay)
        finally:
            flask.kill()


def test_it_is_short() -> None:
    assert len(APPLICATION.read_text().splitlines()) <= 60


def test_two_users_each_approve_their_own_mail(site: Site) -> None:
    for user, password in ("u1", "wrong"), ("u1", "password-u2"), ("u3", ""):
        assert site.get(user, password).status == 401

    held = {}
    for user in "u1", "u2":
        mail = {"to": f"to-{user}@shop.example", "body": MARKUP}
        assert site.post(user, text=script([("read_mail", {})], [("send_mail", mail)])) == 303
        [held[user]] = site.holds(user)

    page = site.page("u1")
    assert "u2" not in page
    assert held["u2"] not in page
    assert MARKUP not in page
    assert html.escape(MARKUP) in page.partition("Held:")[2]
    assert "frame-ancestors 'none'" in site.get("u1").headers["Content-Security-Policy"]

    assert site.post("u2", once=held["u1"]) == 303
    for origin in "https://other.example", "null", "":
        assert site.post("u1", origin, once=held["u1"]) == 403
    assert "Mail to" not in site.outbox.read_text()

    assert site.post("u1", once=held["u1"]) == 303
    assert site.post("u1", once=held["u1"]) == 400
    assert site.post("u2", no=held["u2"]) == 303
    assert site.sent() == ["to-u1@shop.example"]
    assert "Sent." in site.page("u1")
    assert "declined" in site.page("u2")


def send(to: str) -> Call:
    return "send_mail", {"to": to, "body": "Hello."}


def test_a_chat_goes_on_after_any_answer_or_an_outage(site: Site, model: Model) -> None:
    site.post("u1", text=script([("read_mail", {})], [send("a")]))
    [hold] = site.holds("u1")
    desk = approver.for_user("u1")
    desk.answer(desk.list().approvals[-1].id, "no")
    assert site.post("u1", once=hold) == 303
    assert (site.holds("u1"), site.sent()) == ([], [])

    # An old page's yes is not for the call's repeat.
    site.post("u1", text=script([send("b")], [send("b")]))
    [first] = site.holds("u1")
    for _ in range(2):
        site.post("u1", once=first)
    [second] = site.holds("u1")
    assert site.sent() == ["b"]
    site.post("u1", no=second)

    site.post("u1", text=script([send("c"), send("d")]))
    for left in 2, 1:
        held = site.holds("u1")
        assert len(held) == left
        site.post("u1", once=held[0])
    assert (site.holds("u1"), site.sent()) == ([], ["b", "c", "d"])

    site.relay.stop()
    assert site.post("u1", text=script([send("e")])) == 303
    assert "no reply from quarantine" in model.results[-1]
    assert "e" not in site.sent()
