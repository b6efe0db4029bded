"""A search of runs finds what a look at each run would."""

import random

from graphx.protocol.decisions import Answer
from graphx.protocol.search import RunQuery
from tests.support.repository import make_repository

ASKING = """
    version: 1
    name: %s
    inputs: {task: string}
    nodes:
      ok: {type: approval, expires: false}
      done: {type: terminal, outcome: success, needs: [ok]}
      refused: {type: terminal, outcome: failure, when: not ok.passed}
"""
WORDS = [
    "Größe",
    "ÉTÉ",
    "支払い",
    "100%",
    "a_b",
    '"quoted"',
    "OR",
    "x*",
    "it's",
    "(a:b)",
    "NEAR",
    "zq",
    "é",
    "-",
]


def ids(local, limit=100, **query):
    return [each.run for each in local.client.search_runs(RunQuery(**query), limit)]


def test_any_words_and_filters_find_just_the_runs_that_match_as_runs_start_and_end(local):
    chance, made, found = random.Random(0), [], 0
    repositories = [str(local.repository), str(make_repository(local.product.folder / "my shop"))]
    for _ in range(24):
        task, name, folder = (
            " ".join(chance.sample(WORDS, 3)),
            chance.choice(["ci", "fix"]),
            chance.choice(repositories),
        )
        run = local.run(ASKING % name, {"task": task}, directory=folder)["run"]
        made.insert(
            0, {"id": run, "workflow": name, "workspace": folder, "status": "waiting", "task": f"task={task}"}
        )
        if (some := chance.choice(made))["status"] == "waiting":
            some["status"] = local.decide(some["id"], Answer("ok", chance.random() < 0.5))["status"]
        for _ in range(8):
            words = [
                word[chance.randrange(len(word)) :][: chance.randint(1, 5)] for word in chance.sample(WORDS, 2)
            ]
            words = words[: chance.randrange(3)]
            filters = {
                key: chance.choice(made)[key]
                for key in ("workflow", "workspace", "status")
                if chance.random() < 0.3
            }
            expected = [
                each["id"]
                for each in made
                if filters.items() <= each.items()
                for text in [" ".join(each[key] for key in ("id", "workflow", "workspace", "task")).lower()]
                if all(word.lower() in text for word in words)
            ]
            assert ids(local, text=" ".join(words), **filters) == expected, (words, filters)
            found += bool(words and expected)
    assert found > 20
    assert ids(local, 3, text="task", before=made[4]["id"]) == [each["id"] for each in made[5:8]]
    assert ids(local, text="task", status="open") == [it["id"] for it in made if it["status"] == "waiting"]


def test_gc_leaves_no_copy_of_a_runs_inputs_and_later_runs_are_found(local):
    old = local.run(ASKING % "fix", {"task": "zeppelin"})["run"]
    local.decide(old, Answer("ok", True))
    assert ids(local, text="zeppelin") == [old]

    local.client.gc(0)

    assert not (local.product.home / "search.db").exists()
    new = local.run(ASKING % "fix", {"task": "balloon"})["run"]
    assert (ids(local, text="zeppelin"), ids(local, text="balloon")) == ([], [new])


def test_a_secret_in_an_input_is_neither_found_nor_listed(local, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "s3cr3t-value-123")
    run = local.run(ASKING % "fix" + "    secrets: [DEPLOY_TOKEN]\n", {"task": "use s3cr3t-value-123 here"})[
        "run"
    ]
    (found,) = local.client.search_runs(RunQuery("here"), 10)
    assert (found.run, found.inputs, ids(local, text="s3cr3t")) == (run, "task=use *** here", [])
