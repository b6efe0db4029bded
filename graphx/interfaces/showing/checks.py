"""What a report says about its checks, at a length that does not grow with a loop's rounds or a map's items."""

from collections import defaultdict

from graphx.core.ir import without_indices
from graphx.protocol.report import Report


def folded_checks(report: Report) -> dict[str, str]:
    """Of one node's remarks that begin alike, such as `said no`, the last stands for all."""
    checks, about = report.checks, "at least " if report.more_checks else ""
    alike: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for path, remark in checks.items():
        alike[without_indices(path), *remark.replace(":", "").split()[:2]].append(path)
    return {
        last: checks[last] + (f" (and {about}{len(others)} more like it)" if others else "")
        for *others, last in alike.values()
    }
