"""An undo takes back the run's changes and nobody else's, or changes nothing."""

import os
import random
import subprocess

import pytest

import graphx
from tests.recovery.scenes import paste
from tests.support.repository import git, write_files
from tests.undo.scenes import (
    ASK,
    LINES,
    TOUCH_ITEM,
    approve,
    change,
    commit,
    edit,
    files_in,
    in_turn,
    refusal,
    workflow,
)

EVERYTHING = (
    r"printf '\0new' > image; chmod +x tool; ln -sfn other link; mkdir -p deep/er; mv text deep/er/moved; "
    r"rm -r folder; echo file > folder; rm plain; mkdir plain; echo in > plain/side; chmod 700 private; "
    r"""echo odd > "$(printf 'a\nb\377')"; : > empty"""
)


def test_every_kind_of_change_goes_back_and_comes_again(product, repository):
    os.symlink("text", repository / "link")
    commit(repository, {"image": b"\0old", "tool": "x", "folder/a": "a", "plain": "p", "private/key": "k"})
    before = files_in(repository)
    run = product.run(workflow(work=EVERYTHING))["run"]
    after = files_in(repository)
    assert "image" in product.json("undo", run, "--dry-run")["files"]
    assert files_in(repository) == after
    said = product.cli("undo", run).stdout
    assert files_in(repository) == before
    paste(product, said.splitlines()[-1].partition(": ")[2])
    assert files_in(repository) == after


def test_a_conflict_names_its_files_and_changes_none(product, local, repository):
    run = local.run(workflow(work=f"{change(3, 'run')}; echo new > new; echo more > more"))["run"]
    edit(repository, "run", "mine")
    write_files(repository, {"new": "mine\n"})
    before = files_in(repository)
    assert "  new\n  text\n" in product.cli("undo", run, code=1).stdout
    assert graphx.undo(run, dry_run=True).conflicts == ("new", "text")
    assert refusal(graphx.undo, run).code == "undo_conflict"
    assert files_in(repository) == before


def test_edits_by_others_during_and_after_the_run_stay(local, repository):
    run = local.run(workflow(one=change(2, "one"), ask=ASK, two=change(18, "two")))["run"]
    edit(repository, "line 8", "during")
    write_files(repository, {"notes": "during\n"})
    assert approve(local, run)["outcome"] == "success"
    edit(repository, "line 13", "since")
    git(repository, "mv", "text", "renamed")
    assert graphx.undo(run).files == ("renamed",)
    assert (repository / "renamed").read_text() == LINES.replace("line 8", "during").replace("line 13", "since")
    assert (repository / "notes").exists()


def test_what_came_and_went_in_a_run_conflicts_with_nothing(local, repository):
    run = local.run(workflow(one=change(3, "debug"), ask=ASK, two=f"{change(3, 'line 3')}; touch new"))["run"]
    write_files(repository, {"notes": "during\n"})
    approve(local, run)
    edit(repository, "line 3", "mine")
    assert local.client.undo(run).files == ("new",)


def test_a_second_undo_leaves_what_was_written_since(local, repository):
    run = local.run(workflow(work=change(3, "run")))["run"]
    local.client.undo(run)
    edit(repository, "line 3", "run")
    again = local.client.undo(run)
    assert (again.files, again.reverse) == ((), f"graphx undo {run} --redo")
    assert "run\n" in (repository / "text").read_text()


def test_a_redo_keeps_later_edits_and_stops_at_a_conflict(local, repository):
    run = local.run(workflow(work=change(3, "run")))["run"]
    assert refusal(local.client.undo, run, redo=True).code == "nothing_undone"
    local.client.undo(run)
    edit(repository, "line 3", "mine")
    assert local.client.undo(run, redo=True).conflicts == ("text",)
    edit(repository, "mine", "line 3")
    edit(repository, "line 9", "mine")
    local.client.undo(run, redo=True)
    assert (repository / "text").read_text() == LINES.replace("line 3", "run").replace("line 9", "mine")


def test_a_node_a_round_a_block_and_the_rest_go_back_in_turn(local, repository):
    items = {"type": "map", "over": ["a", "b"], "nodes": in_turn(item_file=TOUCH_ITEM)}
    run = local.run(workflow(make="touch first", make_all=items, last="touch last"))["run"]
    undone = [local.client.undo(run, path).files for path in ("make", "make_all[1]", "make_all", None)]
    assert undone == [("first",), ("b",), ("a",), ("last",)]
    redone = [local.client.undo(run, path, redo=True).files for path in (None, "make_all", "make_all[1]")]
    assert redone == [("last",), ("a",), ("b",)]
    assert refusal(local.client.undo, run, "make_all[2]").code == "unknown_node"


def test_a_node_that_a_later_one_built_on_conflicts_until_that_is_undone(local, repository):
    run = local.run(workflow(one=change(3, "one"), two=change(3, "two")))["run"]
    assert local.client.undo(run, "one").conflicts == ("text",)
    local.client.undo(run, "two")
    local.client.undo(run, "one")
    assert (repository / "text").read_text() == LINES


@pytest.mark.parametrize(
    ("work", "mine"),
    [
        ("rm other", {"other/mine": "x"}),
        ("rm other; mkdir other; touch other/new", {"other/mine": "x"}),
        ("rm -r folder", {"folder": "x"}),
        ("rm other", {".gitignore": "other\n", "other": "secret"}),
        (r"printf '\0run' > folder/image", {"folder/image": b"\0mine"}),
    ],
)
def test_what_has_taken_a_files_place_is_a_conflict(local, repository, work, mine):
    commit(repository, {"folder/image": b"\0"})
    run = local.run(workflow(work=work))["run"]
    write_files(repository, mine)
    before = files_in(repository)
    assert local.client.undo(run).conflicts
    assert files_in(repository) == before


def test_files_that_only_stopped_or_began_being_ignored_stay(local, repository):
    write_files(repository, {"my.env": "secret\n", "notes": "one\n"})
    run = local.run(workflow(work="echo notes > .gitignore"))["run"]
    write_files(repository, {"notes": "two\n"})
    undone = local.client.undo(run)
    assert (undone.files, undone.ignored) == ((".gitignore",), ("my.env", "notes"))
    assert [(repository / name).read_text() for name in ("my.env", "notes")] == ["secret\n", "two\n"]


def test_external_steps_ignored_files_and_what_was_put_aside_are_named(local, repository):
    flaky = "[ -e $OUTSIDE/tried ] || { touch $OUTSIDE/tried half; exit 1; }; touch whole built.env"
    retried = {"type": "command", "run": flaky, "retry": {"maxAttempts": 2, "restore": True}}
    run = local.run(workflow(work=retried, ship={"type": "command", "run": "true", "sideEffect": "external"}))
    assert local.client.undo(run["run"], "work", dry_run=True).external == ()
    write_files(repository, {"half": ""})
    undone = local.client.undo(run["run"])
    assert (undone.files, undone.external, undone.ignored) == (("whole",), ("ship",), ("built.env",))
    assert [each.files for each in undone.put_aside] == [("half",)]


def test_all_attempts_of_a_failed_node_go_back(local, repository):
    before = files_in(repository)
    run = local.run(
        workflow(work={"type": "command", "run": "echo x >> text; false", "retry": {"maxAttempts": 2}})
    )
    local.client.undo(run["run"])
    assert files_in(repository) == before


def test_a_formatters_fix_goes_back_with_the_edit_and_its_other_changes_are_named(local, repository):
    check = {"type": "verifier", "run": f"sed -i s/ugly/neat/ text; {change(1, 'unknown', 'other')}"}
    run = local.run(workflow(work=change(3, "ugly"), check=check))["run"]
    undone = local.client.undo(run)
    assert (undone.files, (repository / "text").read_text()) == (("text",), LINES)
    assert f"`graphx undo {run} check`" in undone.notes[-1]
    assert local.client.undo(run, "check").files == ("other",)
    assert git(repository, "status", "--porcelain") == ""


def test_a_secret_in_a_files_name_is_masked(local, repository, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2-hunter2")
    run = local.run("secrets: [TOKEN]\n" + workflow(work="touch a-$TOKEN"))["run"]
    assert local.client.undo(run).files == ("a-***",)
    assert b"hunter2" not in (local.product.home / "runs" / run / "undos").read_bytes()


def test_a_folder_outside_git_goes_back(local):
    write_files(folder := local.outside / "plain", {"a": "a\n"})
    local.client.undo(local.run(workflow(work="mv a b"), directory=folder)["run"])
    assert os.listdir(folder) == ["a"]


def _scripts(chance, owner, count):
    """Changes that cannot clash with those of another owner, though both edit `text`."""
    for serial in range(count):
        file, line = f"{owner}/{chance.choice('abc')}", chance.choice((2, 10) if owner == "run" else (6, 15))
        yield f"mkdir -p {owner}; " + chance.choice(
            [
                change(line, f"{owner} {serial}"),
                change(line, f"{owner} {serial}"),
                rf"rm -f {file}; printf '\0{owner}{serial}' > {file}",
                f"rm -f {file}",
                f"[ -L {file} ] || {{ touch {file}; chmod {chance.choice((600, 755))} {file}; }}",
                f"ln -sfn nowhere-{serial} {file}",
                f"mv {file} {owner}/{chance.choice('abc')} || :",
            ]
        )


@pytest.mark.parametrize("seed", range(int(os.environ.get("UNDO_SEEDS", "3"))))
def test_after_an_undo_the_files_are_as_if_only_the_others_had_worked(local, repository, seed):
    chance, twin = random.Random(seed), local.outside / "twin"
    commit(repository, {f"{owner}/{name}": f"{owner} {name}\n" for owner in ("run", "user") for name in "abk"})
    git(local.outside, "clone", "--quiet", str(repository), "twin")
    runs, users = _scripts(chance, "run", 9), _scripts(chance, "user", 8)
    nodes = {}
    for step in range(3):
        nodes |= {f"work{step}{each}": next(runs) for each in "ab"} | {f"ask{step}": ASK}
    run = local.run(workflow(**nodes, last=next(runs)))["run"]
    for step in range(4):
        script = f"{next(users)}; {next(users)}"
        for folder in (repository, twin):
            subprocess.run(["sh", "-c", script], cwd=folder, check=True, capture_output=True)
        approve(local, run, until=f"ask{step + 1}")
    assert local.report(run)["outcome"] == "success"
    both = files_in(repository)
    assert not local.client.undo(run).conflicts
    assert files_in(repository) == files_in(twin)
    local.client.undo(run, redo=True)
    assert files_in(repository) == both
