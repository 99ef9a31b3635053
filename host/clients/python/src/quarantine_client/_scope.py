from dataclasses import dataclass
from enum import Enum

from ._errors import QuarantineError


class Omitted(Enum):
    """Marks a user that was left out. None cannot: it is also what a failed look-up gives."""

    OMITTED = "omitted"


def check_name(what: str, name: object) -> str:
    """Refuses a name that the service would take for no name, or for another: HTTP trims a header's spaces."""
    if not isinstance(name, str) or not name or name != name.strip() or not name.isprintable():
        raise QuarantineError(f"the {what} must be a string of printable text, not empty and with no space at its ends")
    return name


def check_user(user: str | Omitted) -> str | None:
    return None if user is Omitted.OMITTED else check_name("user", user)


@dataclass(frozen=True, init=False)
class Scope:
    """One conversation, and the user that it belongs to. Leave user out only if the token serves one person."""

    context: str
    user: str | None

    def __init__(self, context: str, user: str | Omitted = Omitted.OMITTED) -> None:
        object.__setattr__(self, "context", check_name("context", context))
        object.__setattr__(self, "user", check_user(user))
