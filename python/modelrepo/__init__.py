"""Find, repair and verify in-place hazards in neural network models.

Keyword options are the flags of the command of the same name: `max_memory="2G"` is
`--max-memory 2G`, and `dim={"batch": 2}` is `--dim batch=2`.
"""

from modelrepo._call import Error, Notice, UnverifiedError
from modelrepo._results import CaseResult, Hazard, Repair, Tensor, Verification, Version
from modelrepo._session import Session
from modelrepo._store import Case, Store, check, verify

__all__ = [
    "Case",
    "CaseResult",
    "Error",
    "Hazard",
    "Notice",
    "Repair",
    "Session",
    "Store",
    "Tensor",
    "UnverifiedError",
    "Verification",
    "Version",
    "check",
    "verify",
]
