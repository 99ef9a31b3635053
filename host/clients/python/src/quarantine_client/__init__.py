"""A client of a quarantine service, which makes every decision.

To guard a framework's tools, see the modules openai_agents and langgraph.
"""

from ._agent import Endpoint, Quarantine
from ._approver import Allow, Approval, Approvals, ApprovalStatus, Approver
from ._errors import QuarantineError
from ._guard import Hold
from ._replies import Admitted, Allowed, Held
from ._scope import Scope

__all__ = [
    "Admitted",
    "Allow",
    "Allowed",
    "Approval",
    "ApprovalStatus",
    "Approvals",
    "Approver",
    "Endpoint",
    "Held",
    "Hold",
    "Quarantine",
    "QuarantineError",
    "Scope",
]
