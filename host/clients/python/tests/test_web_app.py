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
from mocks import Model, script

APPLICATION = Path(__file__).parents[4] / "docs" / "examples" / "web_app.py"
MARKUP = "<i>marker</i>"


@dataclass
class Site:
    url: str
    outbox: Path

    def get(self, user: str, password: str | None = None) -> urllib3.BaseHTTPResponse:
        return urllib3.request("GET", self.url, headers=self._sign_in(user, password))

    def page(self, user: str) -> str:
        return self.get(user).data.decode()

    def post(self, user: str, origin: str | None = None, **form: str) -> int:
        headers = self._sign_in(user, None) | {"Origin": self.url if origin is None else origin}
        return urllib3.request("POST", self.url, fields=form, headers=headers, redirect=False, timeout=60).status

    def _sign_in(self, user: str, password: str | None) -> dict[str, str]:
        return urllib3.make_headers(basic_auth=f"{user}:{f'password-{user}' if password is None else password}")


@pytest.fixture
def site(model: Model, tmp_path: Path) -> Iterator[Site]:
    (tmp_path / APPLICATION.name).write_bytes(APPLICATION.read_bytes())
    settings = {"MODEL": "openai:m", "OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "none"}
    env = os.environ | settings | {"U1_PASSWORD": "password-u1", "U2_PASSWORD": "password-u2"}
    command = [sys.executable, "-m", "flask", "--app", "web_app", "run", "--port", "0"]
    with (
        open(tmp_path / "outbox", "w") as outbox,
        subprocess.Popen(command, cwd=tmp_path, env=env, stdout=outbox, stderr=subprocess.PIPE, text=True) as flask,
    ):
        try:
            url = next(found[0] for line in flask.stderr or [] if (found := re.search(r"http://[\d.:]+", line)))
            yield Site(url, tmp_path / "outbox")
        finally:
            flask.kill()


def test_it_is_short() -> None:
    assert len(APPLICATION.read_text().splitlines()) <= 60


def test_two_users_each_approve_their_own_mail(site: Site) -> None:
    for user, password in ("u1", "wrong"), ("u1", "password-u2"), ("u3", ""):
        assert site.get(user, password).status == 401

    approvals = {}
    for user in "u1", "u2":
        mail = {"to": f"to-{user}@shop.example", "body": MARKUP}
        assert site.post(user, text=script([("read_mail", {})], [("send_mail", mail)])) == 303
        [approvals[user]] = re.findall(r'name=approval value="(\w+)"', site.page(user))

    page = site.page("u1")
    assert "u2" not in page
    assert approvals["u2"] not in page
    assert MARKUP not in page
    assert html.escape(MARKUP) in page.partition("Held:")[2]
    assert "frame-ancestors 'none'" in site.get("u1").headers["Content-Security-Policy"]

    assert site.post("u2", approval=approvals["u1"], allow="once") == 404
    for origin in "https://other.example", "null", "":
        assert site.post("u1", origin, approval=approvals["u1"], allow="once") == 403
    assert "Mail to" not in site.outbox.read_text()

    assert site.post("u1", approval=approvals["u1"], allow="once") == 303
    assert site.post("u1", approval=approvals["u1"], allow="once") == 404
    assert site.post("u2", approval=approvals["u2"], allow="no") == 303
    assert re.findall("Mail to '(.*?)'", site.outbox.read_text()) == ["to-u1@shop.example"]
    assert "Sent." in site.page("u1")
    assert "declined" in site.page("u2")
