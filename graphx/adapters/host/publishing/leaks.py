"""Looking for secrets in all that a push would send.

Bytes are read as Latin-1, which is quick and can be cut anywhere, and without their NULs, so that UTF-16 and
UTF-32 read like other text.
"""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import product
from typing import NamedTuple

from graphx.adapters.host.publishing.archives import Pieces, TooLargeError, Unpacker
from graphx.adapters.host.publishing.bases import walk
from graphx.adapters.host.publishing.blobs import Blobs
from graphx.adapters.host.workspace.disk import shown
from graphx.adapters.host.workspace.git import fields
from graphx.adapters.host.workspace.repository import Repository
from graphx.protocol.masks import WRAPPED_LINE, Form, Mask

# Of a merge, `-c` lists the files that no parent has.
_CHANGES = ("diff-tree", "--stdin", "-z", "-r", "-c", "--raw", "--root", "--no-renames", "--no-abbrev")
# A mask also finds a beginning before an ellipsis, as in `ghp_...`, which is slow and no reason to refuse.
_SWAP_DOTS = bytes.maketrans(b".\0", b"\0.")


class _Change(NamedTuple):
    path: bytes
    blob: bytes
    is_added: bool


def find_leak(
    repository: Repository,
    secrets: Mapping[str, str],
    tip: str,
    published: Collection[str],
    *,
    folder: str | None = None,
    check: Callable[[], None] = lambda: None,
) -> str | None:
    """Why the commits up to `tip` must not be pushed, if so. `check` raises once the search is to stop."""
    if not secrets:
        return None
    git, mask = repository.git, Mask.of(secrets)
    commits = walk(git, tip, published, "--reverse", "--topo-order", "--boundary").split()
    known = [each[1:] for each in commits if each.startswith(b"-")]
    commits = [each for each in commits if not each.startswith(b"-")]
    unsent = set(walk(git, tip, published, "--objects", "--no-object-names").split())
    changes = _changes(git(*_CHANGES, stdin=b"".join(each + b"\n" for each in commits)))
    with Blobs.of(repository) as blobs:
        search = _Search(repository, blobs, mask, known, folder, check)
        for commit in commits:
            where = f"the commit {commit[:12].decode()}"
            if name := search.in_text(b"".join(blobs.stored(commit)[0]).partition(b"\n\n")[2]):
                return f"the message of {where} holds the value of {name}"
            for change in changes.get(commit, ()):
                try:
                    name = search.in_text(change.path) if change.is_added else None
                    if not name and change.blob in unsent:
                        unsent.remove(change.blob)
                        name = search.in_file(change)
                    fault = name and f"holds the value of {name}"
                except TooLargeError as error:
                    fault = f"cannot be searched for secrets: it {error}"
                if fault:
                    return f"{shown(os.fsencode(mask(os.fsdecode(change.path))))} in {where} {fault}"
    return None


def _changes(listing: bytes) -> dict[bytes, list[_Change]]:
    changes: dict[bytes, list[_Change]] = {}
    commit, records = b"", iter(fields(listing))
    for record in records:
        if record.startswith(b":"):
            *_, blob, status = record.split()
            changes.setdefault(commit, []).append(_Change(next(records), blob, not status.strip(b"A")))
        else:
            commit = record
    return changes


class _Search:
    """Its answers are the name of a secret, in a form that the `known` commits do not have."""

    def __init__(
        self,
        repository: Repository,
        blobs: Blobs,
        mask: Mask,
        known: list[bytes],
        folder: str | None,
        check: Callable[[], None],
    ) -> None:
        self._git, self._blobs = repository.git.with_variables({"LC_ALL": "C"}), blobs
        self._known, self._check = known, check
        self._mask = Mask(each for form in mask.forms.values() for each in _as_read(form))
        self._found = set[Form]()
        # Unpacking alone is far quicker than searching, so a first pass refuses a bomb early.
        self._passes = (Unpacker(folder, self._checked), Unpacker(folder, self._watched))

    def in_text(self, text: bytes) -> str | None:
        return self._unpublished(lambda: _whole_forms(self._mask, _read(text)), set)

    def in_file(self, change: _Change) -> str | None:
        return self._unpublished(
            lambda: self._forms_in([change.blob]), lambda: self._forms_in(self._earlier_versions(change.path))
        )

    def _unpublished(self, find: Callable[[], set[Form]], find_earlier: Callable[[], set[Form]]) -> str | None:
        while found := find():
            new = {form for form in found if not self._is_in_known_files(form)}
            # `git grep` sees neither across lines nor into an archive.
            if new and (new := new - find_earlier()):
                return min(new).name
            # Look again, as one form may have hidden another that overlaps it.
            self._mask = self._mask.without(found)
        return None

    def _is_in_known_files(self, form: Form) -> bool:
        """A password such as `postgres`, or the first line of a key, may be all over the project."""
        if not self._known or "\n" in form.text:
            return False
        search = ("grep", "--quiet", "--fixed-strings", "-f", "-", *self._known, "--")
        return not self._git.run(*search, stdin=form.text.encode("latin-1").translate(_SWAP_DOTS), allow=[1])[0]

    def _earlier_versions(self, path: bytes) -> Iterator[bytes]:
        for commit in self._known:
            entry = self._git("--literal-pathspecs", "ls-tree", "--full-tree", commit, "--", path).split()
            if entry[1:2] == [b"blob"]:
                yield entry[2]

    def _forms_in(self, blobs: Iterable[bytes]) -> set[Form]:
        self._found = set[Form]()
        for blob, unpacker in product(blobs, self._passes):
            for pieces, size in self._blobs.contents(blob):
                unpacker.read(pieces, size)
        return self._found

    def _checked(self, pieces: Pieces) -> Pieces:
        for piece in pieces:
            self._check()
            yield piece

    def _watched(self, pieces: Pieces) -> Pieces:
        # A form, with room for the line breaks and the escape sequences inside it.
        overlap, text = 8 * (self._mask.longest + WRAPPED_LINE), ""
        for piece in self._checked(pieces):
            text = text[-overlap:] + _read(piece)
            self._found |= _whole_forms(self._mask, text)
            yield piece


def _read(data: bytes) -> str:
    return data.translate(_SWAP_DOTS, b"\0").decode("latin-1")


def _as_read(form: Form) -> Iterator[Form]:
    """These differ only if it is not ASCII."""
    yield form._replace(text=_read(os.fsencode(form.text)))
    for encoding in ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"):
        with suppress(UnicodeError):
            yield form._replace(text=_read(form.text.encode(encoding)))


def _whole_forms(mask: Mask, text: str) -> set[Form]:
    """A form comes in parts if it is wrapped over lines, or has escape sequences in it."""
    found = mask.find(text)
    ended = {each.form for each in found if each.offset + each.end - each.start == len(each.form.text)}
    return ended & {each.form for each in found if not each.offset}
