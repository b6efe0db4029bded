"""GraphX's messages against Codex's own schema, and output schemas against strict mode."""

import json
import re
import subprocess
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphx.adapters.host import codex as adapter
from graphx.adapters.host.codex.connection import Connection
from graphx.adapters.host.codex.servers import diagnose
from graphx.adapters.host.codex.settings import make_strict
from graphx.protocol.execution import Answered
from graphx.protocol.talk import Guidance
from tests.executors.codex_bench import FULL_ACCESS, next_turn, open_bench
from tests.support.codex import BINARY, CODE_MODE_MODEL
from tests.support.scripted_model import Call, HttpError, Shell, steps
from tests.support.waiting import wait_for

STRING = {"type": "string"}


def record(required=True, **fields):
    return {"type": "object", "properties": fields, "required": list(fields) if required else []}


def closed(schema):
    """Codex ignores a field that it does not know, so a misspelt one must fail here."""
    if isinstance(schema, list):
        return [closed(one) for one in schema]
    if not isinstance(schema, dict):
        return schema
    result = {key: closed(value) for key, value in schema.items()}
    # An object that is put together from several parts cannot be closed part by part.
    for key in ("anyOf", "oneOf") if "properties" in schema else ():
        if key in schema:
            return result | {key: schema[key]}
    return (
        {"additionalProperties": False} | result
        if schema.get("type") == "object" and "properties" in schema
        else result
    )


def exercise(bench):
    """Make the executor send each kind of request."""
    (bench.workspace / "a.png").write_bytes(b"")
    keys = {"output_schema": record(a=STRING), "effort": "low", "env": {"A": "b"}, "files": ("a.png",)}
    _, _, job = bench.run(bench.job(**keys))
    bench.model.script = steps(answer=HttpError(429, fields={"type": "usage_limit_reached"}))
    bench.run(next_turn(job, read_only=True))
    bench.codex.client().call("thread/archive", threadId=job.handle)
    bench.run(bench.job(fork_of=job.handle))

    spawn = Call("spawn_agent", {"task_name": "child", "message": "work"}, namespace="collaboration")
    bench.model.requests.clear()

    def script(request):
        if request.thread == bench.model.requests[0].thread and request.step < 2:
            return [Shell("sleep 300", wait=0.25), spawn][request.step]
        bench.release.wait()
        return "too late"

    bench.model.script = script
    execution, _ = bench.begin(bench.job(model=CODE_MODE_MODEL, options=FULL_ACCESS))
    wait_for(lambda: len(bench.model.requests) == 4, "the sub-agent")
    assert execution.probe() == "running"
    execution.steer((Guidance(1, "More"),))
    assert execution.stop()
    assert bench.recover(bench.killed_host(bench.job(), "claimed")).probe() == "never_started"
    assert diagnose().daemon


def test_every_message_that_graphx_sends_fits_the_schema_of_codex(tmp_path, monkeypatch):
    sent = []
    send = Connection._send
    monkeypatch.setattr(Connection, "_send", lambda self, message: sent.append(message) or send(self, message))
    with open_bench(tmp_path, "daemon") as bench:
        generate = [
            BINARY,
            "app-server",
            "generate-json-schema",
            "--experimental",
            "--out",
            tmp_path / "schema",
        ]
        subprocess.run(generate, check=True, capture_output=True)
        exercise(bench)

        # Policy `never` leaves Codex nothing to ask, so lift it to see the answer to a question.
        plea = {"sandbox_permissions": "require_escalated", "justification": "please"}
        bench.model.script = steps(Shell("touch granted", extra=plea))
        execution = bench.executor.open(bench.job(read_only=True), print)
        common = execution._settings._common() | {"approvalPolicy": "on-request"}
        monkeypatch.setattr(execution._settings, "_common", lambda: common)
        execution.bind()
        execution.start()
        assert execution.collect() == Answered("done", sandboxed=True) and execution.stop()
        assert not (bench.workspace / "granted").exists()

    schemas = {
        name: closed(json.loads((tmp_path / "schema" / f"{name}.json").read_text()))
        for name in ("ClientRequest", "ClientNotification", "JSONRPCError")
    }
    requests = schemas["ClientRequest"]
    by_method = {one["properties"]["method"]["enum"][0]: one for one in requests["oneOf"]}

    def check(message):
        if "method" in message and "id" in message:
            schema = {"definitions": requests["definitions"], **by_method[message["method"]]}
        else:
            schema = schemas["ClientNotification" if "method" in message else "JSONRPCError"]
        jsonschema.Draft7Validator(schema).validate(message)

    for message in sent:
        check(message)
    with pytest.raises(jsonschema.ValidationError):
        check({"id": 1, "method": "thread/start", "params": {"sandboxPolicy": "read-only"}})
    source = "".join(path.read_text() for path in Path(adapter.__file__).parent.glob("*.py"))
    named = set(re.findall(r'"([\w/]+)"', source)) & by_method.keys()
    assert {message.get("method") for message in sent} == named | {"initialized", None}


def test_an_optional_field_becomes_required_and_nullable():
    schema = record(verdict={"enum": ["yes", "no"]})
    schema["properties"]["note"] = STRING

    assert make_strict(schema) == (
        {
            "type": "object",
            "properties": {
                "verdict": {"enum": ["yes", "no"], "type": "string"},
                "note": {"anyOf": [STRING, {"type": "null"}]},
            },
            "required": ["verdict", "note"],
            "additionalProperties": False,
        },
        True,
    )


@pytest.mark.parametrize(
    "field",
    [
        {},
        True,
        {"type": "object"},
        {"type": "array"},
        {"allOf": [STRING]},
        {"enum": [[1]]},
        {"$ref": "#"},
        {"$ref": "#/$defs/loop"},
        record(a=STRING) | {"additionalProperties": STRING},
        record(a=STRING) | {"required": ["b"]},
    ],
)
def test_a_shape_that_strict_mode_cannot_express_is_left_to_the_prompt(field):
    loop = record(left={"$ref": "#/$defs/loop"}, right={"$ref": "#/$defs/loop"})
    assert make_strict(record(field=field) | {"$defs": {"loop": loop}}) == (None, False)


def test_a_rule_that_strict_mode_might_refuse_is_dropped_and_reported():
    schema = record(name={"$ref": "#/$defs/name"}) | {"$defs": {"name": STRING | {"pattern": "(?!x)"}}}
    strict, complete = make_strict(schema)
    assert (strict["properties"], complete) == ({"name": STRING}, False)


def _record_of(members):
    schema = record(**{name: part for name, ((part, _), _) in members.items()})
    schema["required"] = [name for name, (_, given) in members.items() if given]
    return schema, {name: value if given else None for name, ((_, value), given) in members.items()}


def _records(pairs):
    return st.dictionaries(st.sampled_from("abc"), st.tuples(pairs, st.booleans()), min_size=1).map(_record_of)


# Each is a schema and an answer that follows it, with null for each optional field.
PAIRS = st.recursive(
    st.sampled_from(
        [
            (STRING | {"default": "", "minLength": 1}, "x"),
            ({"type": ["integer", "null"], "minimum": 0}, 3),
            ({"enum": ["a", 1, None]}, 1),
            ({"const": True}, True),
            ({"oneOf": [STRING, {"type": "number"}]}, 0.5),
        ]
    ),
    lambda pairs: _records(pairs) | pairs.map(lambda pair: ({"type": "array", "items": pair[0]}, [pair[1]])),
    max_leaves=5,
)


def assert_strict(schema):
    assert not schema.keys() & {"default", "oneOf", "const", "minLength"}
    assert "type" in schema or "anyOf" in schema
    if schema.get("type") == "object":
        assert schema["required"] == list(schema["properties"]) and schema["additionalProperties"] is False
    items = [schema["items"]] if "items" in schema else []
    for part in [*schema.get("properties", {}).values(), *schema.get("anyOf", ()), *items]:
        assert_strict(part)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(_records(PAIRS))
def test_a_converted_schema_is_strict_and_admits_every_right_answer(pair):
    schema, answer = pair
    strict = make_strict(schema).schema
    assert_strict(strict)
    jsonschema.Draft202012Validator(strict).validate(answer)
