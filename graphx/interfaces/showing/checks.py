"""What a report says about its checks, at a length that does not grow with a loop's rounds or a map's items."""

from collections import defaultdict
from collections.abc import Mapping

from graphx.core.ir import without_indices


def folded_checks(checks: Mapping[str, str]) -> dict[str, str]:
    """Of one node's remarks that begin alike, such as `said no`, the last stands for all."""
    alike: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for path, remark in checks.items():
        alike[without_indices(path), *remark.replace(":", "").split()[:2]].append(path)
    return {
        last: checks[last] + (f" (and {len(others)} more like it)" if others else "")
        for *others, last in alike.values()
    }
