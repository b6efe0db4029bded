"""How long a form or a prompt may stay open."""

import time
from datetime import datetime


def seconds_left(deadline: str | None) -> float | None:
    """Until a need's `deadline` has surely passed, as that is rounded down."""
    if deadline is None:
        return None
    return max(0.0, datetime.fromisoformat(deadline).timestamp() + 0.01 - time.time())
