"""What the page reads. Lists come a page at a time, and a run's picture does not grow with the run."""

from collections.abc import Sequence
from typing import Annotated

import msgspec

from graphx.protocol import limits
from graphx.protocol.values import Record

type _Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]


class QueryString(Record, frozen=True, forbid_unknown_fields=True):
    path: str = ""
    # Rows to skip, or a place in a log. The default is the first page of nodes, and the end of anything else.
    offset: _Count | None = None
    attempt: _Count | None = None
    state: str = ""
    text: str = ""
    # The version of the changes that the page has, and which file of which workspace it wants.
    seen: str = ""
    span: _Count = 0
    file: _Count = 0


def page_of[T](rows: Sequence[T], offset: int | None) -> tuple[dict[str, int], Sequence[T]]:
    """What a pager needs, and the rows. No offset, or one past the end, stands for the last rows."""
    start = offset if offset is not None and offset < len(rows) else max(0, len(rows) - limits.PAGE_ROWS)
    return {"total": len(rows), "offset": start, "size": limits.PAGE_ROWS}, rows[
        start : start + limits.PAGE_ROWS
    ]
