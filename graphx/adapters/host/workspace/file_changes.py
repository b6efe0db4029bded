"""Reads what `git diff-tree --raw -z --patch` prints: a record for each file, and then their patches."""

import re
from collections.abc import Iterator
from itertools import islice

from graphx.protocol.changes import FileChange

# No line of a hunk begins like either, as each has a mark in front.
_PATCH = re.compile(r"^diff --git ", re.MULTILINE)
_BINARY = re.compile(r"^Binary files ", re.MULTILINE)
_RECORD = re.compile(r":(\d+) (\d+) \w+ \w+ (?:R\d+\0([^\0]*)|(\w))\0([^\0]*)\0")


def file_changes(output: str) -> Iterator[FileChange]:
    records, at = list[re.Match[str]](), 0
    while record := _RECORD.match(output, at):
        records.append(record)
        at = record.end()
    patches = iter(_PATCH.split(output[at + 1 :])[1:])
    for record in records:
        was, now, old_path, status, path = record.groups()
        # A file that becomes a link is printed as deleted and then added.
        parts = [each.partition("\n@@ ") for each in islice(patches, 2 if status == "T" else 1)]
        hunks = "".join(f"@@ {rest}" for _, _, rest in parts if rest)
        yield FileChange(
            path,
            "renamed" if old_path else "added" if status == "A" else "deleted" if status == "D" else "modified",
            (was, now),
            old_path,
            any(_BINARY.search(head) for head, _, _ in parts),
            hunks.count("\n+"),
            hunks.count("\n-"),
            hunks,
        )
