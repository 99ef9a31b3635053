"""The service that TestPythonLibrary, in cmd/quarantine/internal/interop, starts for these tests."""

import os
import re
import uuid

from quarantine_client import Approver, Quarantine, Scope

URL = os.environ["QUARANTINE_URL"]
AGENT_TOKEN = os.environ["AGENT_TOKEN"]
quarantine = Quarantine(URL, AGENT_TOKEN)
approver = Approver(URL, os.environ["APPROVER_TOKEN"])

MARKER = "marker-outside"


def new_scope() -> Scope:
    return Scope("chat", user=uuid.uuid4().hex)


def approver_of(scope: Scope) -> Approver:
    return approver.for_user(scope.user or "")


def taint(scope: Scope) -> None:
    quarantine.admit(scope, "mail/read", MARKER)


def handle_in(text: str) -> str:
    return str(re.findall(r"qh_\w+", text)[0])


def is_framed(marker: str, text: str) -> bool:
    outside = re.sub(r"<(untrusted-\w+).*?</\1>", "", text, flags=re.DOTALL)
    return marker in text and marker not in outside
