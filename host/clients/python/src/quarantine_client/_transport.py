import json
from collections.abc import Callable, Mapping
from ssl import SSLContext
from typing import TypeVar

import urllib3
from pydantic import BaseModel, TypeAdapter, ValidationError

from ._errors import QuarantineError
from ._scope import check_name

T = TypeVar("T")
InjectTrace = Callable[[dict[str, str]], object]

MAX_CONNECTIONS = 64
CONNECT_SECONDS = 5.0


class _Failure(BaseModel):
    error: str


class Transport:
    """Sends a token to one address. It follows no redirect, uses no proxy, and never repeats a request."""

    def __init__(
        self,
        url: str,
        token: str,
        timeout: float,
        ssl_context: SSLContext | None,
        inject_trace: InjectTrace | None = None,
    ) -> None:
        address = _parse(url)
        self.url = address.url.rstrip("/")
        self._prefix = (address.path or "").rstrip("/")
        self._authorization = "Bearer " + check_name("token", token.strip() if isinstance(token, str) else token)
        self._timeout = timeout
        self._inject_trace = inject_trace
        pools = urllib3.PoolManager(maxsize=MAX_CONNECTIONS, ssl_context=ssl_context)
        self._pool = pools.connection_from_url(self.url)

    def headers(self, user: str | None) -> dict[str, str]:
        headers = {"Authorization": self._authorization}
        if user is not None:
            # Python sends a header as Latin-1, and the service reads it as UTF-8.
            headers["Quarantine-User"] = user.encode().decode("latin-1")
        return headers

    def request(
        self,
        path: str,
        reply: TypeAdapter[T],
        *,
        user: str | None,
        body: Mapping[str, object] | None = None,
        wait: float = 0,
    ) -> T:
        """POSTs body, or GETs if there is none. wait is how long the service was asked to hold the request."""
        try:
            response = self._pool.urlopen(
                "GET" if body is None else "POST",
                self._prefix + path,
                body=None if body is None else _encode(body),
                headers=self.headers(user) | self._trace_headers() | {"Content-Type": "application/json"},
                timeout=urllib3.Timeout(connect=CONNECT_SECONDS, read=self._timeout + wait),
                retries=False,
                redirect=False,
            )
        except urllib3.exceptions.HTTPError as error:
            raise QuarantineError(
                f"no reply from quarantine at {self.url} ({type(error).__name__}); "
                'check that "quarantine serve" listens there'
            ) from error
        try:
            if response.status == 200:
                return reply.validate_json(response.data)
            failure = _Failure.model_validate_json(response.data)
        except ValidationError:  # which would quote the reply
            raise QuarantineError(
                f"the reply from {self.url} (HTTP {response.status}) is not quarantine's; check the URL"
            ) from None
        raise QuarantineError(failure.error, response.status)

    def _trace_headers(self) -> dict[str, str]:
        carrier: dict[str, str] = {}
        if self._inject_trace:
            self._inject_trace(carrier)
        return {name: carrier[name] for name in ("traceparent", "tracestate") if name in carrier}


def _parse(url: str) -> urllib3.util.Url:
    try:
        address = urllib3.util.parse_url(url)
    except (ValueError, TypeError):
        address = urllib3.util.Url()
    has_extras = address.auth or address.query or address.fragment
    if address.scheme not in ("http", "https") or not address.host or has_extras:
        raise QuarantineError("give the service's URL, such as http://127.0.0.1:7847, with no password or query")
    return address


def _encode(body: Mapping[str, object]) -> bytes:
    members = {name: value for name, value in body.items() if value is not None}
    try:
        return json.dumps(members, ensure_ascii=False, allow_nan=False).encode(errors="replace")
    except (TypeError, ValueError):
        raise QuarantineError("the request holds a value that JSON cannot express", 400) from None
