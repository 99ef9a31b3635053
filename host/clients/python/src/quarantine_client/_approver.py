import copy
import re
from datetime import datetime
from ssl import SSLContext
from typing import Literal, Self
from urllib.parse import urlencode

from pydantic import JsonValue, TypeAdapter

from ._errors import QuarantineError
from ._replies import JsonObject, Reply
from ._scope import check_name
from ._transport import Transport

Allow = Literal["once", "server", "always", "no"]


class ApprovalStatus(Reply, frozen=True):
    id: str
    state: str


class Approval(ApprovalStatus, frozen=True):
    """A held call. The model wrote its arguments, so show them and the prompt as plain text."""

    principal: str
    user: str | None = None
    context: str
    server: str
    tool: str
    arguments: JsonValue = None
    holds: list[JsonObject]
    prompt: str
    created: datetime
    expires: datetime


class Approvals(Reply, frozen=True):
    """The calls that wait, oldest first. Give cursor to Approver.wait."""

    approvals: list[Approval]
    cursor: str


_APPROVALS = TypeAdapter(Approvals)
_APPROVAL = TypeAdapter(Approval)
_STATUS = TypeAdapter(ApprovalStatus)


def approval_path(approval: str) -> str:
    """An id often comes from a browser, and must not choose another route."""
    if not isinstance(approval, str) or not re.fullmatch(r"a_\w+", approval, re.ASCII):
        raise QuarantineError('that is not an approval\'s id, which starts with "a_"')
    return "/v1/approvals/" + approval


class Approver:
    """A service, with an approver's token. Its methods block, and threads can share it."""

    def __init__(self, url: str, token: str, *, timeout: float = 30, ssl_context: SSLContext | None = None) -> None:
        self._transport = Transport(url, token, timeout, ssl_context)
        self._user: str | None = None

    def for_user(self, user: str) -> Self:
        """Returns an approver that sees and answers only this user's calls."""
        if self._user not in (None, user):
            raise QuarantineError("this approver is already another user's")
        narrowed = copy.copy(self)
        narrowed._user = check_name("user", user)
        return narrowed

    def list(self) -> Approvals:
        """Returns the calls that wait for an answer."""
        return self._transport.request("/v1/approvals", _APPROVALS, user=self._user)

    def wait(self, cursor: str, seconds: int = 30) -> Approvals:
        """Returns the list as soon as it differs from the cursor's, or after seconds, which is at most 60."""
        path = "/v1/approvals?" + urlencode({"after": cursor, "wait": seconds})
        return self._transport.request(path, _APPROVALS, user=self._user, wait=seconds)

    def get(self, approval: str) -> Approval:
        """Returns the held call with this id, in any state."""
        return self._transport.request(approval_path(approval), _APPROVAL, user=self._user)

    def answer(self, approval: str, allow: Allow) -> ApprovalStatus:
        """Gives a person's answer to the approval with this id."""
        return self._transport.request(approval_path(approval), _STATUS, user=self._user, body={"allow": allow})
