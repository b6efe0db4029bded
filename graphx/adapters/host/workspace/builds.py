"""Telling ignored programs and builds, which come from a checkout's code, from ignored data."""

import os
import re
from itertools import islice

from graphx.protocol.output import in_build_folder, is_product

_CODE = re.compile(
    r"\.(pyc?|whl|[mc]?js|jsx|tsx?|map|node|wasm|rb|p[lm]|php|lua|sh|go|rs|java|class|[jw]ar|beam"
    r"|[choa]|cc|[ch]pp|so|dylib|dll|rlib)$"
)
_LINKED = re.compile(r"\.(so|dylib|dll|exe|a|o|wasm|node|[jw]ar|class)$|(^|/)a\.out$")
# A script, and the executables of Linux and macOS.
_STARTS = (b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
_BUILD_FILES = ("Makefile", "CMakeCache.txt", "build.ninja", ".rustc_info.json", "package.json", "__init__.py")
_SAMPLE = 300


def holds_code(path: str) -> bool:
    """A folder does if a build tool works in it, or if a third of its files are code."""
    if not os.path.isdir(path):
        return _is_code(path)
    if any(os.path.exists(f"{path}/{name}") for name in _BUILD_FILES):
        return True
    files = (f"{folder}/{name}" for folder, _, names in os.walk(path) for name in names)
    sample = list(islice(files, _SAMPLE))
    return bool(sample) and 3 * sum(map(_is_code, sample)) >= len(sample)


def is_built_code(root: str, path: str) -> bool:
    """Whether an ignored file is code that a build made, and not one that the build tool needs to run."""
    is_for_tool = os.path.basename(path) in (*_BUILD_FILES, "libtool") or "CMakeFiles/" in path
    return in_build_folder(path) and is_product(path) and not is_for_tool and _is_code(f"{root}/{path}")


def is_program(path: str) -> bool:
    """Whether a file is something to run or to link, as opposed to a source, a script of the user's or data."""
    return bool(_LINKED.search(path)) or ("." not in os.path.basename(path) and _is_code(path))


def _is_code(path: str) -> bool:
    if _CODE.search(path) or os.path.basename(path) in _BUILD_FILES:
        return True
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    with open(path, "rb") as file:
        return file.read(4).startswith(_STARTS)
