"""One name for each folder, since leases and runs know a workspace by its path."""

import os
import unicodedata
from contextlib import suppress

# macOS shows /Users and others below this too, and not by a symbolic link.
_DATA_VOLUME = "/System/Volumes/Data"


def true_path(path: str) -> str:
    """As `realpath`, and spelled as on disk where the file system ignores case or the form of accents."""
    real = os.path.realpath(path)
    if real.startswith(f"{_DATA_VOLUME}/") and _is_same(real, real.removeprefix(_DATA_VOLUME)):
        real = real.removeprefix(_DATA_VOLUME)
    found = "/"
    for name in real.split("/"):
        found = os.path.join(found, _as_listed(found, name))
    return found


def _as_listed(folder: str, name: str) -> str:
    def is_alias(other: str) -> bool:
        return _is_same(os.path.join(folder, other), os.path.join(folder, name))

    others = {name.swapcase(), unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)} - {name}
    # Listing is slow, and needless where the name has no other spelling.
    if any(map(is_alias, others)):
        with suppress(OSError):
            alike = (entry for entry in os.listdir(folder) if _folded(entry) == _folded(name))
            return min(filter(is_alias, alike), default=name)
    return name


def _folded(name: str) -> str:
    return unicodedata.normalize("NFD", name.casefold())


def _is_same(one: str, other: str) -> bool:
    with suppress(OSError):
        return os.path.samestat(os.lstat(one), os.lstat(other))
    return False
