"""A node's evaluated keys. The compiler has checked their types; ranges can only be checked here."""

import re
from collections.abc import Iterable

lazy from pathspec import GitIgnoreSpec

from graphx.core.engine.records import Instance
from graphx.core.engine.scope import Scope
from graphx.core.expressions.evaluate import as_text, evaluate
from graphx.core.expressions.tree import Expr
from graphx.core.keys import check_params
from graphx.protocol.durations import parse_duration
from graphx.protocol.errors import GraphXError
from graphx.protocol.masks import first
from graphx.protocol.values import Json, JsonObject

DEFAULT_TIMEOUT = 3600.0


def params_of(instance: Instance) -> JsonObject:
    """Evaluated once. What they read has ended, so a later host gets the same values."""
    if instance.params is None:
        if instance.ended:
            instance.scope.revive(instance.scope)
        lookup = instance.scope.lookup
        params = {key: evaluate(expr, lookup) for key, expr in instance.node.params.items()}
        check_params(instance.kind, params, instance.node)
        instance.params = params
    return instance.params


def condition(expr: Expr, scope: Scope, key: str) -> bool:
    return truth(evaluate(expr, scope.lookup), key)


def truth(value: Json, key: str) -> bool:
    if not isinstance(value, bool):
        raise _wrong(key, value, "true or false")
    return value


def whole_number(value: Json, key: str, least: int, most: int | None = None) -> int:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) is not int or value < least or (most is not None and value > most):
        raise _wrong(key, value, f"a whole number from {least}" + (f" to {most}" if most else ""))
    return value


def timeout_of(instance: Instance) -> float:
    given = params_of(instance).get("timeout")
    return DEFAULT_TIMEOUT if given is None else parse_duration(given)


def idle_timeout_of(instance: Instance) -> float | None:
    given = params_of(instance)["idleTimeout"] if "idleTimeout" in instance.node.params else None
    return None if given is None else parse_duration(given)


def protected(instance: Instance, paths: Iterable[str]) -> list[str]:
    """Those of the paths that the node's `protect` covers."""
    globs = params_of(instance).get("protect")
    if not globs:
        return []
    try:
        return list(filter(GitIgnoreSpec.from_lines(texts(globs)).match_file, paths))
    except ValueError, re.error:
        raise _wrong("protect", globs, "globs as in .gitignore") from None


def texts(values: Json) -> tuple[str, ...]:
    """A list of text in which a list is spliced."""
    flat: list[Json] = []
    for value in listed(values):
        flat += listed(value)
    return tuple(map(as_text, flat))


def optional_text(params: JsonObject, key: str) -> str | None:
    return None if params.get(key) is None else as_text(params[key])


def environment(params: JsonObject) -> dict[str, str]:
    return {name: as_text(value) for name, value in params.get("env", {}).items()}


def is_list(value: Json) -> bool:
    return isinstance(value, list | tuple)


def listed(value: Json) -> list[Json]:
    """A value that is no list stands for a list of one."""
    return list(value) if is_list(value) else [value]


def _wrong(key: str, value: Json, wanted: str) -> GraphXError:
    return GraphXError("expression", f"`{key}` must be {wanted}, but it is {first(as_text(value), 80)}")
