"""Finding the Python object that a `call` names."""

import importlib
import importlib.util
import os
import sys
import threading
from collections.abc import Callable
from hashlib import blake2b
from importlib.machinery import ModuleSpec
from operator import attrgetter
from types import ModuleType
from typing import Any

from graphx.adapters.host.functions.results import describe
from graphx.protocol.errors import GraphXError

_loading = threading.RLock()
# By real path: the source that was run, and the module that it made.
_files: dict[str, tuple[bytes, ModuleType]] = {}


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
    try:
        function = attrgetter(name)(module)
    except AttributeError:
        raise _fault(call, f"{source} has no {name!r}", "define it there or correct the name") from None
    if not callable(function):
        raise _fault(call, f"{name} is of type {type(function).__name__}", "name a function")
    return function


def _fault(call: str, cause: str, fix: str) -> GraphXError:
    return GraphXError("cannot_start", f"cannot call {call}: {cause}; {fix}")


def _package_of(directory: str) -> str:
    """A package of the directory's own, so that files with one name in two places stay apart."""
    name = f"_graphx_{blake2b(os.fsencode(directory), digest_size=6).hexdigest()}"
    spec = ModuleSpec(name, None, is_package=True)
    spec.submodule_search_locations = [directory]
    sys.modules.setdefault(name, importlib.util.module_from_spec(spec))
    # Last, so that a file beside a workflow cannot stand in for a library.
    if directory not in sys.path:
        sys.path.append(directory)
    return name


def _run_file(path: str) -> ModuleType:
    """Once for the process, and again when its text has changed. Cached bytecode could miss a quick edit."""
    with open(path, "rb") as file:
        source = file.read()
    with _loading:
        if path not in _files or _files[path][0] != source:
            directory, filename = os.path.split(path)
            name = f"{_package_of(directory)}.{filename.removesuffix('.py').replace('.', '_')}"
            module = importlib.util.module_from_spec(ModuleSpec(name, None, origin=path))
            module.__file__ = path
            sys.modules[name] = module
            try:
                exec(compile(source, path, "exec", dont_inherit=True), vars(module))
            except BaseException:
                del sys.modules[name]
                raise
            _files[path] = (source, module)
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
    except (ModuleNotFoundError, ValueError):
        return False
    return bool(spec and spec.origin and os.path.realpath(spec.origin) == os.path.realpath(path))
