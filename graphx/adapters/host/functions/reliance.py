"""Which files the Python code in this process was made from.

A process imports a module once, and a name such as `RATE` does not remember that it came from `lib.py`. So the
source is read: a name rests on the top-level statements that bind it, on the names that those use, and on the
modules that they import and the files that they read. Installed packages and GraphX itself are left out.
"""

import ast
import dis
import inspect
import os
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from gc import get_referents
from hashlib import file_digest
from importlib.util import resolve_name
from pathlib import Path
from traceback import walk_stack
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple, cast

from graphx.adapters.host.functions.watching import unwatched

_NOT_THE_USERS = (
    os.path.dirname(os.path.realpath(os.__file__)) + "/",
    f"{Path(__file__).resolve().parents[3]}/",
)
_HOLDERS = (
    partial,
    MethodType,
    CellType,
    staticmethod,
    classmethod,
    property,
    dict,
    list,
    tuple,
    set,
    frozenset,
)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


class Source(NamedTuple):
    """A file by its real path, with the digest that it had when this process used it."""

    path: str
    digest: bytes | None


# By a module's name: its spec, which a reload replaces, and what it was loaded from.
_loaded: dict[str, tuple[object, Source]] = {}
# By a module's file and line: what its top-level code read.
_read = defaultdict[str, dict[tuple[int, str], Source]](dict)


def digest_of(path: str) -> bytes | None:
    """None if there is no regular file to read."""
    if os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            return file_digest(file, "blake2b").digest()
    return None


@lru_cache(maxsize=4096)
def users_file(path: str) -> str | None:
    """The real path of a file that may be a project's own."""
    is_installed = "/site-packages/" in path or "/dist-packages/" in path or path.startswith(_NOT_THE_USERS)
    if is_installed or not os.path.isabs(path) or "/__pycache__/" in path:
        return None
    real = os.path.realpath(path)
    return None if real.startswith(_NOT_THE_USERS) else real


def note_modules() -> list[ModuleType]:
    """The user's modules. Each one's source is remembered as it was when it was first seen here."""
    modules: list[Any] = list(sys.modules.values())
    return [each for each in modules if issubclass(type(each), ModuleType) and _source_of(_globals(each))]


def sources_of(modules: Iterable[ModuleType]) -> Iterator[Source]:
    """Their own files and what they read, without the work of finding which of them rests on which."""
    for own in filter(None, (_source_of(_globals(each)) for each in modules)):
        yield own
        yield from list(_read[own.path].values())


def note_new_modules() -> None:
    """Cheap enough for every call of a function."""
    _note_once(len(sys.modules))


@lru_cache(maxsize=1)
def _note_once(_count: int) -> None:
    with unwatched():
        note_modules()


def note_read(path: str) -> None:
    """Remember a file for the statement that reads it, if that is at the top of a module."""
    if os.path.isfile(path) and (real := users_file(os.path.abspath(path))):
        for frame, line in walk_stack(inspect.currentframe()):
            if frame.f_code.co_name == "<module>" and (file := users_file(frame.f_code.co_filename)):
                _read[file][line, real] = Source(real, digest_of(real))
                return


class Reliance:
    """Finds the sources behind modules and functions, as they are loaded now."""

    def __init__(self) -> None:
        self._direct: dict[ModuleType, tuple[list[Source], list[ModuleType]]] = {}

    def of_module(self, module: ModuleType) -> Iterator[Source]:
        modules, seen = [module], {module}
        for each in modules:
            if each not in self._direct:
                self._direct[each] = _behind(_globals(each))
            sources, imported = self._direct[each]
            yield from sources
            modules += set(imported) - seen
            seen.update(imported)

    def of_function(self, function: object) -> Iterator[Source]:
        """Without what it imports as it runs."""
        values: list[Any] = [function]
        # `values` keeps each object alive, so that its id stays its own.
        seen: set[int] = set()
        for value in values:
            # Not `isinstance`, which would wake a lazy proxy.
            kind = cast(type[Any], type(value))
            if kind in (str, int, float) or id(value) in seen:
                continue
            seen.add(id(value))
            if issubclass(kind, ModuleType):
                yield from self.of_module(value)
            elif kind is FunctionType:
                values += (value.__closure__, value.__defaults__, value.__kwdefaults__, vars(value))
                if _source_of(value.__globals__):
                    sources, imported = _behind(value.__globals__, value.__code__)
                    yield from sources
                    values += (*imported, *map(value.__globals__.get, _global_names(value.__code__)))
            elif issubclass(kind, type):
                if _is_users_class(value):
                    values += (*value.__bases__, *value.__dict__.values())
            elif issubclass(kind, _HOLDERS) or _is_users_class(kind):
                values += get_referents(value)
            elif callable(value):
                # Such as what `functools.cache` makes.
                values.append(getattr(value, "__dict__", {}).get("__wrapped__"))


def _globals(module: ModuleType) -> dict[str, Any]:
    """Without waking a lazy module."""
    return object.__getattribute__(module, "__dict__")


def _is_users_class(kind: type) -> bool:
    module = sys.modules.get(kind.__module__)
    return isinstance(module, ModuleType) and bool(_source_of(_globals(module)))


def _source_of(names: dict[str, Any]) -> Source | None:
    file, spec = names.get("__file__"), names.get("__spec__")
    if not isinstance(file, str) or not (path := users_file(file)):
        return None
    key = f"{names.get('__name__')}:{path}"
    if key not in _loaded or _loaded[key][0] is not spec:
        _loaded[key] = (spec, Source(path, digest_of(path)))
    return _loaded[key][1]


def _global_names(code: CodeType) -> Iterator[str]:
    yield from (
        each.argval for each in dis.get_instructions(code) if each.opname in ("LOAD_GLOBAL", "LOAD_NAME")
    )
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)


def _behind(module: dict[str, Any], code: CodeType | None = None) -> tuple[list[Source], list[ModuleType]]:
    """What a function of a module, or the whole module, rests on at one remove."""
    if not (own := _source_of(module)):
        return [], []
    imported, lines = _imports_and_lines(own, module.get("__package__"), code)
    read = (
        source
        for (line, _), source in list(_read[own.path].items())
        if code is None or any(line in each for each in lines)
    )
    return [own, *read], [each for each in map(sys.modules.get, imported) if isinstance(each, ModuleType)]


@lru_cache(maxsize=4096)
def _imports_and_lines(
    source: Source, package: str | None, code: CodeType | None
) -> tuple[tuple[str, ...], tuple[range, ...]]:
    """The modules that it takes names from, and the lines of the other top-level statements that it needs."""
    tree, names = _parsed(source), None
    if code:
        # Its default values and decorators were worked out at import, too.
        heads = (
            each for each in ast.walk(tree) if isinstance(each, _DEFINITIONS) and each.name == code.co_name
        )
        parts = (part for each in heads for part in (*each.decorator_list, each.args))
        in_heads = (node.id for part in parts for node in ast.walk(part) if isinstance(node, ast.Name))
        names = {*_global_names(code), *in_heads}
    statements, wanted = _needed(tree.body, names)
    imports = [(node, wanted) for each in statements for node in ast.walk(each)]
    if code and code.co_freevars:
        # An enclosing function may have imported these.
        imports += ((node, set(code.co_freevars)) for node in ast.walk(tree))
    found = dict.fromkeys(name for node, bound in imports for name in _imported(node, bound, package))
    # One import statement may load several modules, of which `found` has those that count.
    reading = (each for each in statements if not isinstance(each, ast.Import | ast.ImportFrom))
    return tuple(found), tuple(range(each.lineno, (each.end_lineno or 0) + 1) for each in reading)


@lru_cache(maxsize=64)
def _parsed(source: Source) -> ast.Module:
    try:
        return ast.parse(Path(source.path).read_bytes())
    except OSError, SyntaxError, ValueError:
        return ast.Module([], [])


def _needed(body: list[ast.stmt], names: Collection[str] | None) -> tuple[list[ast.stmt], set[str]]:
    """The statements that run at import to give these names their values, and every name that they use."""
    bound = {each: set(_bound(each)) for each in body if not _runs_only_as_script(each)}
    rest = dict(bound)
    if names is None:
        needed = [each for each in bound if not isinstance(each, _DEFINITIONS)]
        wanted = {name for each in needed for name in bound[each]}
    else:
        needed, wanted = [], set(names)
    wanted.add("*")
    while True:
        wanted.update(node.id for each in needed for node in ast.walk(each) if isinstance(node, ast.Name))
        more = [each for each in rest if not wanted.isdisjoint(rest[each])]
        if not more:
            return needed, wanted
        needed += more
        for each in more:
            del rest[each]


def _runs_only_as_script(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.If) and ast.unparse(statement.test) == "__name__ == '__main__'"


def _bound(node: ast.AST) -> Iterator[str]:
    """The names that a statement gives a value, or whose value it may change, as `rates.update(...)` does."""
    match node:
        case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
            yield name
        case ast.Name(id=name, ctx=ast.Store()):
            yield name
        case ast.alias():
            yield _bound_by(node)
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name(id=name)))):
            yield name
        case ast.Subscript(value=ast.Name(id=name), ctx=ast.Store()):
            yield name
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _bound(child)


def _bound_by(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _imported(node: ast.AST, wanted: set[str], package: str | None) -> Iterable[str]:
    """The names of the modules that an import statement may load for the wanted names, with their packages."""
    if not isinstance(node, ast.Import | ast.ImportFrom):
        return ()
    names = [each.name for each in node.names if _bound_by(each) in wanted]
    if isinstance(node, ast.ImportFrom):
        try:
            base = resolve_name("." * node.level + (node.module or ""), package)
        except ImportError:
            return ()
        names = [f"{base}.{name}" for name in names]
    return (name.rsplit(".", cut)[0] for name in names for cut in range(name.count(".") + 1))
