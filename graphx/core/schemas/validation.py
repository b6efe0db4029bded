"""Values checked against a schema, with work that grows only with the value.

jsonschema-rs gives the verdict, and this module puts its errors into words. The library is imported when
the first schema is compiled, and may fetch nothing.
"""

import json
import math
import re
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from functools import cache, lru_cache, reduce
from itertools import islice
from operator import getitem
from typing import Any

import msgspec
lazy import re2  # pyright: ignore[reportMissingTypeStubs]
lazy from jsonschema_rs import Draft202012Validator, RegexOptions, ValidationError, Validator

from graphx.core.expressions.operations import NOUNS, excerpt, noun
from graphx.core.schemas.structure import hoist
from graphx.core.suggest import suggest
from graphx.protocol import limits
from graphx.protocol.errors import Misfit
from graphx.protocol.values import Json, JsonObject

# The name of a document that is built into the library.
_META_SCHEMA = {"$ref": "https://json-schema.org/draft/2020-12/schema"}
# The library builds all errors before it gives one, so a larger value is asked only for its first.
_ALL_FAULTS_BYTES = 256_000

_steps_left: ContextVar[int] = ContextVar("schema_steps")


def shape_fault(value: Json, depth: int = 0) -> Misfit | None:
    """What keeps a value from being stored and read back unchanged."""
    kind = value.__class__
    if kind is str or kind is bool or value is None:
        return None
    if kind is int:
        fits = value.bit_length() <= limits.INTEGER_BITS
        return None if fits else ("holds an integer that is too large", "pass it as text")
    if kind is float:
        return None if math.isfinite(value) else (f"holds {value}, which JSON lacks", "use null or text")
    if kind is not list and kind is not dict:
        return f"holds a Python `{kind.__name__}`", "use text, numbers, booleans, null, lists and objects"
    if depth >= limits.NESTING:
        return f"is nested more than {limits.NESTING} deep", "flatten it"
    if kind is dict and not all(key.__class__ is str for key in value):
        return "holds a key that is not text", "put it in quotes"
    for item in value.values() if kind is dict else value:
        if item.__class__ is not str and (fault := shape_fault(item, depth + 1)):
            return fault
    return None


def faults(schema: Json, value: Json, place: str) -> list[Misfit]:
    """What is wrong with the value at `place`, in words for whoever must mend it. A fix may be empty."""
    try:
        validator, document = compile_schema(msgspec.json.encode(schema))
        size = len(msgspec.json.encode(value))
    except ValueError as error:
        return [(f"`{place}` cannot be checked against its schema: {str(error).splitlines()[0][:200]}", "")]
    _steps_left.set(limits.SCHEMA_STEPS + 2 * size)
    errors = () if validator.is_valid(value) else _errors(validator, value, size)
    if _steps_left.get() < 0:
        return [(f"`{place}` takes too much work to check", "simplify its schema")]
    if not errors:
        return []
    found = islice(_explain(errors, document), limits.SHOWN_FAULTS + 1)
    return [(f"`{place}{''.join(map(_accessor, path))}` {cause}", fix) for path, cause, fix in found]


def schema_faults(schema: Json) -> list[tuple[str, str]]:
    """Where a schema breaks the rules of JSON Schema, and how."""
    found: dict[str, str] = {}
    errors = _meta_validator().iter_errors(schema)
    for path, reason, _ in islice(_explain(errors, None), 10 * limits.SHOWN_FAULTS):
        found.setdefault("/".join(["#", *map(str, path)]), reason)
    return list(found.items())


@lru_cache(maxsize=256)
def compile_schema(encoded: bytes) -> tuple[Validator, JsonObject]:
    """A validator, and the document to which its errors point. Raises ValueError."""
    definitions: JsonObject = {}
    schema = hoist(msgspec.json.decode(encoded), "", definitions)
    # Only references can make the work exponential. Each costs a step, and is followed only if one is left.
    counted = {name: {"if": {"x-graphx-step": True}, "then": each} for name, each in definitions.items()}
    document: JsonObject = {"allOf": [schema], "$defs": counted}
    return _validator(document, {"x-graphx-step": _StepKeyword, "pattern": _PatternKeyword}), document


@cache
def _meta_validator() -> Validator:
    return _validator(_META_SCHEMA, {})


def _validator(document: JsonObject, keywords: dict[str, Any]) -> Validator:
    # RegexOptions selects an engine that never backtracks, for the names under `patternProperties`.
    return Draft202012Validator(
        document, offline=True, validate_formats=False, pattern_options=RegexOptions(), keywords=keywords
    )


@lru_cache(maxsize=128)
def compile_pattern(pattern: str) -> Any:
    """RE2 matches in linear time, and so has no look-around or back-references. Raises ValueError."""
    engine: Any = re2
    options = engine.Options()
    options.log_errors = False
    options.never_capture = True
    # JSON Schema writes a code point as \u0041, and RE2 as \x{0041}.
    pattern = re.sub(r"\\(?:u([0-9A-Fa-f]{4})|.)", lambda m: rf"\x{{{m[1]}}}" if m[1] else m[0], pattern)
    try:
        return engine.compile(pattern.encode(), options)
    except engine.error as error:
        raise ValueError(error.args[0].decode(errors="replace")) from None


def _spend(steps: int) -> bool:
    _steps_left.set(left := _steps_left.get() - steps)
    return left >= 0


class _StepKeyword:
    def __init__(self, *_: Json) -> None:
        pass

    def validate(self, _: Json) -> None:
        if not _spend(1):
            raise ValueError


class _PatternKeyword:
    def __init__(self, _: Json, pattern: str, __: Json) -> None:
        self._compiled = compile_pattern(pattern)

    def validate(self, value: Json) -> None:
        if isinstance(value, str):
            steps = 1 + len(value) * self._compiled.programsize // 1000
            if not (_spend(steps) and self._compiled.search(value.encode())):
                raise ValueError


def _errors(validator: Validator, value: Json, size: int) -> list[ValidationError]:
    if size <= _ALL_FAULTS_BYTES:
        return list(validator.iter_errors(value))
    try:
        validator.validate(value)
    except ValidationError as error:
        return [error]
    return []


def _explain(errors: Iterable[ValidationError], document: Json) -> Iterator[tuple[list[str | int], str, str]]:
    """Each fault's path, cause and fix. `document` is None for the meta-schema, which we do not hold."""
    for error in map(_likeliest, errors):
        path, kind = error.instance_path, error.kind
        if kind.name == "required":
            yield [*path, kind.value], "is missing", ""
        elif kind.name == "falseSchema":
            yield path, "is not allowed by its schema", ""
        elif document is None and kind.name == "anyOf":
            # The choice is in `type`, between a name and a list of names.
            yield from _explain(kind.value[-1], None)
        elif document is None:
            yield path, _reason(kind.name, kind.value, error.instance), ""
        else:
            *inside, keyword = error.schema_path
            schema = reduce(getitem, inside, document)
            if kind.name == "additionalProperties":
                for name in kind.value:
                    fix = suggest(name, schema.get("properties", ()), "remove it")
                    yield [*path, name], "is not a field", fix
            else:
                yield path, _reason(str(keyword), schema[keyword], error.instance), ""


def _likeliest(error: Any) -> ValidationError:
    """Of a choice that nothing fits, the fault within the only alternative of the value's type."""
    if error.kind.name == "propertyNames":
        return _likeliest(error.kind.error)
    near = [
        errors
        for errors in getattr(error.kind, "context", ())
        if not any(_rules_out(each) and each.instance_path == error.instance_path for each in errors)
    ]
    return _likeliest(near[0][0]) if len(near) == 1 and near[0] else error


def _rules_out(error: ValidationError) -> bool:
    return error.kind.name in ("type", "falseSchema")


def _accessor(key: str | int) -> str:
    return f".{key}" if isinstance(key, str) and key.isidentifier() and len(key) < 60 else f"[{excerpt(key)}]"


_BOUNDS = {
    "minimum": "be at least {}", "maximum": "be at most {}", "exclusiveMinimum": "be more than {}",
    "exclusiveMaximum": "be less than {}", "multipleOf": "be a multiple of {}", "const": "be {}",
    "minLength": "have a length of at least {}", "maxLength": "have a length of at most {}",
    "minItems": "have a length of at least {}", "maxItems": "have a length of at most {}",
    "enum": "be one of {}", "pattern": "match the pattern {}", "uniqueItems": "have no item twice",
    "anyOf": "fit one of {}", "oneOf": "fit exactly one of {}", "not": "not fit {}",
}  # fmt: skip


def _reason(keyword: str, rule: Json, value: Json) -> str:
    if keyword == "type":
        wanted = " or ".join(NOUNS[name] for name in (rule if rule.__class__ is list else [rule]))
        return f"must be {wanted}, but is " + ("null" if value is None else f"{noun(value)}: {excerpt(value)}")
    shown = json.dumps(rule, ensure_ascii=False)
    demand = _BOUNDS.get(keyword, f"meet `{keyword}`: {{}}").format(shown[:300] + "…" * (len(shown) > 300))
    return f"must {demand}, but is {excerpt(value)}"
