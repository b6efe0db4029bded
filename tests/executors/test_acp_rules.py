"""The parts of the ACP adapter that need no agent: permissions, options, errors and configuration."""

import asyncio
import json
from fnmatch import fnmatchcase

import msgspec
import pytest
from acp import RequestError, schema
from msgspec.structs import replace

from graphx.adapters.host.acp import endings, opencode
from graphx.adapters.host.acp.client import Permissions
from graphx.adapters.host.acp.conversation import attachments_of
from graphx.adapters.host.acp.dialect import dialect_of
from graphx.adapters.host.acp.opencode import ProjectConfig
from graphx.adapters.host.acp.session import SessionOptions
from graphx.protocol.errors import GraphXError
from graphx.protocol.execution import Failed, Limited, Lost
from tests.executors.acp_harness import Harness
from tests.support.repository import write_files

ALL = {"options": {"permissions": "all"}}


def permissions(job):
    return Permissions(job, job.task, dialect_of(job, job.task))


@pytest.fixture(scope="module")
def acp(tmp_path_factory):
    harness = Harness(tmp_path_factory.mktemp("acp"))
    (harness.workspace / "link").symlink_to(harness.folder)
    return harness


@pytest.mark.parametrize(
    ("keys", "kind", "paths", "granted"),
    [
        ({}, "edit", ["src/new.py"], True),
        ({}, "move", ["a", "../a"], False),
        ({}, "edit", ["link/a"], False),
        ({}, "edit", ["../work space 2/a"], False),
        ({}, "edit", ["~/a"], False),
        ({}, "edit", [".git/hooks/pre-commit"], False),
        ({}, "read", ["api/.env.local"], False),
        ({}, "edit", [], False),
        ({}, "execute", ["."], False),
        ({}, None, ["a"], False),
        ({}, "fetch", [], False),
        ({"network": True}, "fetch", [], True),
        (ALL, "execute", [], True),
        ({"read_only": True}, "read", ["a"], True),
        ({"read_only": True}, "edit", ["a"], False),
        ({"read_only": True, **ALL}, "execute", [], False),
        ({"read_only": True, **ALL}, "switch_mode", [], False),
    ],
)
def test_permission_is_granted_only_within_the_nodes_rights(acp, keys, kind, paths, granted):
    job = acp.job("", **keys)

    assert permissions(job).grant(kind, paths, "", "") is granted


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model": "huge"}, "offers no model 'huge'; use one of: small, big"),
        ({"effort": "high"}, "offers no effort 'high'; leave that key out"),
        ({"options": {"mode": "plan"}}, "offers no mode 'plan'"),
        ({"options": {"sandbox": "off"}}, "has no key 'sandbox'; use one of: mode, permissions, fast"),
        ({"options": {"fast": 1}}, "offers no fast 1; use one of: True, False"),
        ({"options": {"permissions": "yolo"}}, "use one of: workspace, all"),
    ],
)
def test_value_that_is_not_offered_is_refused_with_those_that_are(acp, keys, message):
    models = [{"value": name, "name": name} for name in ("small", "big")]
    options = [
        {"id": "model", "name": "M", "type": "select", "currentValue": "small", "options": models},
        {"id": "fast", "name": "F", "type": "boolean", "currentValue": False},
    ]
    offer = schema.NewSessionResponse.model_validate({"sessionId": "s", "configOptions": options})
    job = acp.job("", command=("agent",), **keys)

    with pytest.raises(GraphXError, match=message) as raised:
        permissions(job)
        asyncio.run(SessionOptions(None, job, "s", offer).apply(job.task, dialect_of(job, job.task)))
    assert raised.value.code == "invalid_option"


def test_missing_file_is_refused_by_name(acp):
    job = acp.job("", files=("README.md", "gone.png"))

    with pytest.raises(GraphXError, match=r"gone\.png, which does not exist"):
        attachments_of(job, job.task)


@pytest.mark.parametrize(
    ("error", "ending"),
    [
        (RequestError.quota_exceeded(), Limited),
        (RequestError(-32603, "The usage limit has been reached"), Limited),
        (RequestError(-32603, "Slow down", {"errorName": "provider.rate-limit"}), Limited),
        (RequestError(-32603, "You exceeded your current quota; check your billing"), Failed),
        (RequestError(-32603, "The prompt is over the context limit", ["free", "form"]), Failed),
        (RequestError.auth_required(), Failed),
        (RequestError(-32603, "Gone", {"errorName": "ServerUnavailable"}), Lost),
    ],
)
def test_error_is_a_limit_only_if_waiting_helps(error, ending):
    assert isinstance(endings.from_error("the agent", error), ending)


@pytest.mark.parametrize(
    ("kind", "paths", "granted"),
    [
        ("edit", ["../artifacts/a.md"], True),
        ("search", ["../artifacts"], True),
        ("edit", ["../artifacts/../beside"], False),
        ("move", ["../artifacts/a.md", "a"], False),
        ("execute", ["../artifacts"], False),
    ],
)
def test_reader_is_granted_changes_only_among_the_artifacts(acp, kind, paths, granted):
    job = replace(acp.job("", read_only=True), artifacts=str(acp.workspace.with_name("artifacts")))

    assert permissions(job).grant(kind, paths, "", "") is granted


def test_a_readers_rules_deny_every_tool_but_those_that_read(acp):
    job = acp.job("", read_only=True)
    config = json.loads(opencode.environment(job, job.task, {})["OPENCODE_CONFIG_CONTENT"])
    denied = config["agent"]["build"]["permission"]
    reading = ["read", "glob", "grep", "list"]
    others = ["bash", "edit", "task", "save", "gred", "Read", "rea_", "a_b1", "rm", "reader", "lisp"]

    assert [name for name in reading + others if not any(fnmatchcase(name, each) for each in denied)] == reading


def test_only_opencodes_own_edit_of_the_projects_configuration_is_taken_back(acp):
    line = '{\n  "$schema": "https://opencode.ai/config.json",'
    names = ("opencode.json", "sub/.opencode/opencode.jsonc", "sub/opencode.json")
    write_files(acp.workspace, dict.fromkeys(names, '\n{"a": 1}'))
    watch = ProjectConfig(msgspec.structs.replace(acp.job(""), directory=str(acp.workspace / "sub")))
    write_files(acp.workspace, dict.fromkeys(names[:2], line + '"a": 1}') | {names[2]: line + '"a": 2}'})
    watch.close()

    assert [(acp.workspace / name).read_text() for name in names] == [*['\n{"a": 1}'] * 2, line + '"a": 2}']


def test_inline_configuration_is_kept_in_either_spelling_with_the_rules_last(acp):
    job = acp.job("", read_only=True)
    allow = {"action": "*", "resource": "*", "effect": "allow"}
    given = {"model": "a/b", "permission": "ask", "agents": {"build": {"permissions": [allow]}}}

    added = opencode.environment(job, job.task, {"OPENCODE_CONFIG_CONTENT": json.dumps(given)})

    config = json.loads(added["OPENCODE_CONFIG_CONTENT"])
    assert config["model"] == "a/b"
    assert next(iter(config["permission"].items())) == ("*", "ask")
    first, *ours = config["agents"]["build"]["permissions"]
    assert first == allow and {rule["effect"] for rule in ours} == {"deny"}


@pytest.mark.parametrize("content", ["{ // mine\n}", "[]", '{"agent": 1}'])
def test_inline_configuration_that_cannot_take_the_rules_is_refused(acp, content):
    job = acp.job("", read_only=True)

    with pytest.raises(GraphXError, match="plain JSON"):
        opencode.environment(job, job.task, {"OPENCODE_CONFIG_CONTENT": content})
