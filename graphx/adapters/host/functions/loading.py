"""Finding the Python object that a `call` names."""

import ast
import importlib
import importlib.util
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import blake2b
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from graphx.adapters.host.functions.results import describe
from graphx.adapters.host.functions.watching import watcher
from graphx.protocol.errors import GraphXError

_loading = threading.RLock()
# By real path: the source that was run, and the module that it made.
_files: dict[str, tuple[bytes, ModuleType]] = {}
# Those of the files that were run with no watcher, so that nobody knows what they read.
_unwatched: set[str] = set()
# The folders from which functions were loaded. Each is on `sys.path`.
_folders: set[str] = set()


def load(call: str, base: str) -> Callable[..., Any]:
    source, _, name = call.rpartition(":")
    if not source or not name:
        raise _fault(call, "it is not a reference", "write `package.module:name` or `file.py:name`")
    is_file = source.endswith(".py")
    path = os.path.realpath(os.path.join(base, source))
    if is_file and not os.path.isfile(path):
        raise _fault(call, f"there is no file {path}", "give its path from the workflow file")
    try:
        importlib.invalidate_caches()
        module = _run_file(path) if is_file else _import(source, os.path.realpath(base))
    except BaseException as error:
        fix = f"fix it, or install what it needs for {sys.executable}"
        raise _fault(call, f"importing {source} raised {describe(error)}", fix) from error
    if len(_folders) > 1 and (file := getattr(module, "__file__", None)):
        _refuse_namesakes(call, file, os.path.dirname(path) if is_file else os.path.realpath(base))
    try:
        function = attrgetter(name)(module)
    except AttributeError:
        raise _fault(call, f"{source} has no {name!r}", "define it there or correct the name") from None
    if not callable(function):
        raise _fault(call, f"{name} is of type {type(function).__name__}", "name a function")
    return function


def _fault(call: str, cause: str, fix: str) -> GraphXError:
    return GraphXError("cannot_start", f"cannot call {call}: {cause}", fix)


def _refuse_namesakes(call: str, path: str, folder: str) -> None:
    """A process has one module of each name, so `import helpers` could give another workflow's."""
    paths = [path]
    for each in paths:
        for name in _imported_by(each):
            beside = PathFinder.find_spec(name, [folder])
            if not (beside and beside.origin) or beside.origin in paths:
                continue
            if _imports_as(name, beside.origin):
                paths.append(beside.origin)
            elif other := _namesake(name, folder):
                cause = f"`import {name}` in {each} would give {other}"
                raise _fault(call, cause, f"rename one of the two, or write `from . import {name}`")


def _namesake(name: str, folder: str) -> str | None:
    """The file in another workflow's folder that this name imports."""
    specs = (PathFinder.find_spec(name, [other]) for other in _folders - {folder})
    return next(
        (spec.origin for spec in specs if spec and spec.origin and _imports_as(name, spec.origin)), None
    )


@cache
def _imports_in(source: bytes) -> tuple[str, ...]:
    names: list[str] = []
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                names += (each.name for each in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.append(node.module)
    return tuple(name.partition(".")[0] for name in names)


def _imported_by(path: str) -> tuple[str, ...]:
    """The top-level names of a file's absolute imports, also of those inside its functions."""
    try:
        return _imports_in(Path(path).read_bytes())
    except OSError:
        return ()


def _package_of(directory: str) -> str:
    """A package of the directory's own, so that files with one name in two places stay apart."""
    name = f"_graphx_{blake2b(os.fsencode(directory), digest_size=6).hexdigest()}"
    spec = ModuleSpec(name, None, is_package=True)
    spec.submodule_search_locations = [directory]
    sys.modules.setdefault(name, importlib.util.module_from_spec(spec))
    _folders.add(directory)
    # Last, so that a file beside a workflow cannot stand in for a library.
    if directory not in sys.path:
        sys.path.append(directory)
    return name


def _run_file(path: str) -> ModuleType:
    """Once for the process, and again when its text has changed or it first has a watcher.

    Cached bytecode could miss a quick edit.
    """
    is_watched = watcher.get() is not None
    with open(path, "rb") as file:
        source = file.read()
    with _loading:
        if path not in _files or _files[path][0] != source or (is_watched and path in _unwatched):
            directory, filename = os.path.split(path)
            name = f"{_package_of(directory)}.{filename.removesuffix('.py').replace('.', '_')}"
            module = importlib.util.module_from_spec(
                ModuleSpec(name, SourceFileLoader(name, path), origin=path)
            )
            module.__file__ = path
            sys.modules[name] = module
            try:
                exec(compile(source, path, "exec", dont_inherit=True), vars(module))
            except BaseException:
                del sys.modules[name]
                raise
            _files[path] = (source, module)
            (_unwatched.discard if is_watched else _unwatched.add)(path)
        return _files[path][1]


def _import(name: str, base: str) -> ModuleType:
    """A module under `base` wins. It keeps its plain name unless another module has that."""
    with _loading:
        package = _package_of(base)
        stem = os.path.join(base, *name.split("."))
        local = next(filter(os.path.isfile, (os.path.join(stem, "__init__.py"), f"{stem}.py")), None)
        return importlib.import_module(name if not local or _imports_as(name, local) else f"{package}.{name}")


def _imports_as(name: str, path: str) -> bool:
    try:
        spec = importlib.util.find_spec(name)
    except ModuleNotFoundError, ValueError:
        return False
    return bool(spec and spec.origin and os.path.realpath(spec.origin) == os.path.realpath(path))
