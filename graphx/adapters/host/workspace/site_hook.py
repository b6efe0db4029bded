"""Makes a Python that starts in a worktree import the worktree's code, whatever is installed as editable.

A copy of this file is the worktree's `sitecustomize`, which Python imports after it has read the `.pth` files.
It repoints the paths that Python has by then, and those that a program adds later, as a `conftest.py` may.
It runs in the user's interpreters, so it needs only the standard library of Python 3.7.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# Beside this file, each record closed by a NUL: the user's checkout and the worktree; and the directories and
# modules that the checkout's revision had; and the user's code from which the worktree was cut off.
ROOTS, SOURCES, CUT = "roots", "sources", "cut"


def records(path: str) -> list[str]:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read()).split("\0")[:-1]
    except OSError:
        return []


def note_cut(folder: str, path: str) -> None:
    if path in records(f"{folder}/{CUT}"):
        return
    try:
        with open(f"{folder}/{CUT}", "ab") as file:
            file.write(os.fsencode(path) + b"\0")
    except OSError:
        # An agent's sandbox may not write here.
        return


def is_in_environment(path: str, origin: str) -> bool:
    """Whether a path is in a venv or a conda environment below `origin`."""
    while path != origin and is_within(path, origin):
        if os.path.exists(path + "/pyvenv.cfg") or os.path.exists(path + "/conda-meta"):
            return True
        path = os.path.dirname(path)
    return False


def is_within(path: str, folder: str) -> bool:
    return (path + "/").startswith(folder.rstrip("/") + "/")


def twin_of(path: str, origin: str, root: str, folder: str) -> str | None:
    """A real path's twin in the worktree. One that was deleted there counts, but not one that never came."""
    if not is_within(path, origin) or is_within(path, root):
        return None
    inner = path[len(origin) :]
    if os.path.lexists(root + inner) or os.path.lexists(root + inner + ".py"):
        return root + inner
    return root + inner if {inner[1:], inner[1:] + ".py"} & set(records(f"{folder}/{SOURCES}")) else None


def _repoint(holder: Any, moved: Callable[[str], str], depth: int) -> None:
    """Change, in place, the paths in a dictionary or a list and in those that it holds."""
    keys: Any = list(holder) if hasattr(holder, "keys") else range(len(holder))
    for key in keys:
        value = holder[key]
        if type(value) is str and value.startswith("/") and key not in ("__file__", "__cached__"):
            if moved(value) != value:
                holder[key] = moved(value)
        elif depth and type(holder[key]) in (dict, list) and key != "__builtins__":
            _repoint(holder[key], moved, depth - 1)


def _redirect(folder: str) -> None:
    origin, root = records(f"{folder}/{ROOTS}")

    def moved(path: str) -> str:
        real = os.path.realpath(path)
        is_python = is_within(sys.base_prefix, origin) and is_within(real, sys.base_prefix)
        if is_python or "site-packages" in real or not is_within(real, origin) or is_within(real, root):
            return path
        twin = twin_of(real, origin, root, folder)
        if twin or is_in_environment(real, origin):
            return twin or path
        # An ignored build of the user's. The import must fail, rather than find that.
        if os.path.exists(real):
            note_cut(folder, real)
        return root + real[len(origin) :]

    _repoint(sys.path, moved, 0)
    # Setuptools, hatch and others may install a finder instead, with a table of where each package is.
    for finder in sys.meta_path:
        module = sys.modules.get(finder.__module__)
        if module and "editable" in module.__name__:
            _repoint(vars(module), moved, 2)
            _repoint([each for each in vars(finder).values() if type(each) is dict], moved, 2)
    _redirect_later_imports(moved)
    if sys.version_info >= (3, 8):
        _refuse_other_versions(origin, root, folder)


def _redirect_later_imports(moved: Callable[[str], str]) -> None:
    """Python asks its path hooks how to search each entry of `sys.path`, and of a package's `__path__`."""

    def search_twin(entry: str) -> Any:
        # A tool such as node-gyp has its own Python modules among the packages that the worktree borrows.
        is_own = "/node_modules/" not in entry and (os.path.isabs(entry) or os.path.exists(entry))
        twin = moved(entry) if is_own else entry
        if twin != entry:
            for hook in [each for each in sys.path_hooks if each is not search_twin]:
                try:
                    return hook(twin)
                except ImportError:
                    continue
            # The twin is gone, and nothing is to be found in its place.
            return None
        raise ImportError

    sys.path_hooks.insert(0, search_twin)
    sys.path_importer_cache.clear()


def _refuse_other_versions(origin: str, root: str, folder: str) -> None:
    """Code that is run by its full path, as a script or with `runpy`, is past repointing."""

    def content(path: str) -> bytes | None:
        if not os.path.isfile(path):
            return None
        with open(path, "rb") as file:
            return file.read()

    def check(event: str, arguments: tuple[Any, ...]) -> None:
        name = getattr(arguments[0], "co_filename", "") if event == "exec" else ""
        if not name or not os.path.isfile(name):
            return
        path = os.path.realpath(name)
        is_installed = (
            "site-packages" in path or "/node_modules/" in path or is_within(path, sys.base_prefix + "/lib")
        )
        twin = None if is_installed else twin_of(path, origin, root, folder)
        if twin and not is_in_environment(path, origin) and content(twin) != content(path):
            # Not an `Exception`, which the program might catch and go on.
            raise SystemExit(
                f"graphx: {path} is your checkout's, and its worktree has changed or deleted that file; "
                "name it by a relative path"
            )

    sys.addaudithook(check)


def _run_the_one_this_hides(folder: str) -> None:
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


if __name__ in ("sitecustomize", "usercustomize"):
    try:
        _run_the_one_this_hides(os.path.dirname(__file__))
    finally:
        _redirect(os.path.dirname(__file__))
