"""jsonschema, held to work that grows only with the value. Import this module where it is first needed."""

import json
import re
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import cache, lru_cache
from itertools import islice
from typing import Any

import msgspec
from jsonschema import Draft202012Validator, ValidationError, validators
from referencing import Registry

from graphx.core.expressions.operations import NOUNS, excerpt, fingerprint, noun
from graphx.core.schemas.structure import hoist
from graphx.core.suggest import suggest
from graphx.protocol import limits
from graphx.protocol.values import Json, JsonObject

type _Keyword = Callable[[Any, Json, Json, JsonObject], Iterator[ValidationError] | None]


_steps: ContextVar[list[int]] = ContextVar("schema_steps")


class _Exhausted(Exception):
    pass


def _spend(steps: int) -> None:
    left = _steps.get()
    left[0] -= steps
    if left[0] < 0:
        raise _Exhausted


@lru_cache(maxsize=128)
def compile_pattern(pattern: str) -> Any:
    """RE2 matches in linear time, and so has no look-around or back-references. Raises ValueError."""
    import re2  # pyright: ignore[reportMissingTypeStubs]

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


def _matches(pattern: str, text: str) -> bool:
    compiled = compile_pattern(pattern)
    _spend(1 + len(text) * compiled.programsize // 1000)
    return compiled.search(text.encode()) is not None


def _pattern(_: Any, pattern: str, value: Json, __: JsonObject) -> Iterator[ValidationError]:
    if isinstance(value, str) and not _matches(pattern, value):
        yield ValidationError("")


def _pattern_properties(validator: Any, rule: Json, value: Json, _: JsonObject) -> Iterator[ValidationError]:
    if value.__class__ is dict:
        for pattern, schema in rule.items():
            for name in value:
                if _matches(pattern, name):
                    yield from validator.descend(value[name], schema, path=name)


def _additional(validator: Any, rule: Json, value: Json, schema: JsonObject) -> Iterator[ValidationError]:
    if value.__class__ is dict:
        known, patterns = schema.get("properties", ()), schema.get("patternProperties", ())
        for name in value:
            if name in known or any(_matches(pattern, name) for pattern in patterns):
                continue
            if rule is False:
                yield ValidationError("", path=[name])
            else:
                yield from validator.descend(value[name], rule, path=name)


def _required(_: Any, names: list[str], value: Json, __: JsonObject) -> Iterator[ValidationError]:
    if value.__class__ is dict:
        yield from (ValidationError("", path=[name]) for name in names if name not in value)


def _unique(_: Any, rule: bool, value: Json, __: JsonObject) -> Iterator[ValidationError]:
    # jsonschema compares every pair of objects.
    if rule and value.__class__ is list:
        _spend(len(value))
        if len(set(map(fingerprint, value))) < len(value):
            yield ValidationError("")


def _metered(keyword: _Keyword) -> _Keyword:
    def metered(validator: Any, rule: Json, value: Json, schema: JsonObject) -> Iterator[ValidationError]:
        _spend(1 + (len(value) // 16 if value.__class__ in (list, dict) else 0))
        for error in keyword(validator, rule, value, schema) or ():
            _spend(1 + len(error.message) // 200)
            yield error

    return metered


@cache
def _validator_class() -> Any:
    keywords: dict[str, Any] = {
        **Draft202012Validator.VALIDATORS,
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": _additional,
        "required": _required,
        "uniqueItems": _unique,
    }
    library: Any = validators
    return library.extend(Draft202012Validator, {name: _metered(rule) for name, rule in keywords.items()})


@lru_cache(maxsize=256)
def _validator(encoded: bytes) -> Any:
    definitions: JsonObject = {}
    schema = hoist(msgspec.json.decode(encoded), "", definitions)
    return _validator_class()({"allOf": [schema], "$defs": definitions}, registry=Registry[Any]())


def faults(schema: Json, value: Json, place: str) -> list[str]:
    """What is wrong with the value at `place`, in words for whoever must mend it."""
    _steps.set([limits.SCHEMA_STEPS + 2 * len(msgspec.json.encode(value))])
    try:
        errors = islice(_validator(msgspec.json.encode(schema)).iter_errors(value), limits.SHOWN_FAULTS + 1)
        return [_describe(error, place) for error in errors]
    except (_Exhausted, RecursionError):
        return [f"`{place}` takes too much work to check; simplify its schema"]
    except OverflowError:
        return [f"`{place}` holds a number that is too large to check"]


def schema_faults(schema: Json) -> list[tuple[str, str]]:
    """Where a schema breaks the rules of JSON Schema, and how."""
    checker: Any = Draft202012Validator(Draft202012Validator.META_SCHEMA, registry=Registry[Any]())
    found: dict[str, str] = {}
    for error in islice(checker.iter_errors(schema), 10 * limits.SHOWN_FAULTS):
        found.setdefault("/".join(["#", *map(str, error.absolute_path)]), _reason(_likeliest(error)))
    return list(found.items())


def _likeliest(error: Any) -> Any:
    """Of a choice that nothing fits, the fault within the only alternative of the value's type."""
    while error.context:
        other_types = {e.relative_schema_path[0] for e in error.context if e.validator == "type" and not e.path}
        near = [
            e for e in error.context if e.relative_schema_path and e.relative_schema_path[0] not in other_types
        ]
        if len({e.relative_schema_path[0] for e in near}) != 1:
            break
        error = near[0]
    return error


def _describe(error: Any, place: str) -> str:
    error = _likeliest(error)
    for key in error.absolute_path:
        is_name = isinstance(key, str) and key.isidentifier() and len(key) < 60
        place += f".{key}" if is_name else f"[{excerpt(key)}]"
    return f"`{place}` {_reason(error)}"


_BOUNDS = {
    "minimum": "be at least {}", "maximum": "be at most {}", "exclusiveMinimum": "be more than {}",
    "exclusiveMaximum": "be less than {}", "multipleOf": "be a multiple of {}", "const": "be {}",
    "minLength": "have a length of at least {}", "maxLength": "have a length of at most {}",
    "minItems": "have a length of at least {}", "maxItems": "have a length of at most {}",
    "enum": "be one of {}", "pattern": "match the pattern {}", "uniqueItems": "have no item twice",
    "anyOf": "fit one of {}", "oneOf": "fit exactly one of {}", "not": "not fit {}",
}  # fmt: skip


def _reason(error: Any) -> str:
    keyword, rule, value = error.validator, error.validator_value, error.instance
    if keyword == "required":
        return "is missing"
    if keyword == "additionalProperties":
        return f"is not a field; {suggest(error.path[-1], error.schema.get('properties', ()), 'remove it')}"
    if keyword == "type":
        wanted = " or ".join(NOUNS[name] for name in (rule if rule.__class__ is list else [rule]))
        return f"must be {wanted}, but is " + ("null" if value is None else f"{noun(value)}: {excerpt(value)}")
    if keyword is None:
        return "is not allowed by its schema"
    shown = json.dumps(rule, ensure_ascii=False)
    demand = _BOUNDS.get(keyword, f"meet `{keyword}`: {{}}").format(shown[:300] + "…" * (len(shown) > 300))
    return f"must {demand}, but is {excerpt(value)}"
