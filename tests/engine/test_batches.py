"""Merges that are ready together share one run of their checks, and still land only on green."""

import pytest

from graphx.adapters.host.workspace.merges import MergeExecution
from graphx.protocol.decisions import Answer, Cancel, Resolve
from graphx.protocol.errors import GraphXError
from tests.recovery.scenes import finish, gated, open_gate, start, wait_for_ledger
from tests.support.batches import new_files, suite_runs, together
from tests.support.repository import git, write_files

# It passes in each worktree, where that file is alone.
BAD_WITH_OTHERS = "! [ -e {}.txt -a -e 0.txt ]"
IN_STAGING = "case $PWD in *.merged) {};; esac"


def subjects(repository):
    return git(repository, "log", "--reverse", "--format=%s").splitlines()[1:]


def texts(repository):
    return sorted(each.name for each in repository.glob("[0-9]*.txt"))


def commit(repository, files):
    write_files(repository, files)
    git(repository, "add", "--all")
    git(repository, "commit", "--quiet", "--amend", "--no-edit")


def test_each_keeps_its_commit_its_files_and_its_undo(local):
    repository, lines = local.repository, [f"line {number}\n" for number in range(20)]
    commit(repository, {"shared": "".join(lines), "mine": "committed\n"})
    (repository / "mine").write_text("staged\n")
    git(repository, "add", "mine")
    edits = [f"{new}; sed -i '{5 * at + 1}s/line/edit/' shared" for at, new in enumerate(new_files(4))]

    report = local.run(together(edits))

    assert report["outcome"] == "success" and len(suite_runs(local)) == 2
    assert all(set(texts(repository)) <= set(seen) for seen in suite_runs(local))
    assert subjects(repository) == [f"Change {number}" for number in range(4)]
    assert git(repository, "status", "--porcelain").strip() == "M  mine"
    for number in range(4):
        files = [f"{number}.txt", "shared"]
        assert git(repository, "show", "--format=", "--name-only", f"HEAD~{3 - number}").split() == files
        assert report["nodes"][f"m{number}"]["value"]["files"] == files
        assert local.diff(report["run"], f"m{number}").count("+edit") == 1
    assert not report["worktrees"]
    local.client.undo(report["run"], "m2")
    assert texts(repository) == ["0.txt", "1.txt", "3.txt"]
    assert (repository / "shared").read_text().count("edit") == 3


@pytest.mark.parametrize(
    ("count", "bad", "most"),
    [(4, 2, 6), *(pytest.param(24, bad, 12, marks=pytest.mark.slow) for bad in (1, 23))],
)
def test_a_bad_one_alone_is_left_out(local, count, bad, most):
    report = local.run(together(new_files(count), BAD_WITH_OTHERS.format(bad)))

    assert subjects(local.repository) == [f"Change {number}" for number in range(count) if number != bad]
    assert report["nodes"][f"m{bad}"]["error"]["code"] == "stale_evidence"
    assert list(report["worktrees"]) == [f"w{bad}"] and len(suite_runs(local)) <= most
    noes = {row.path for row in local.client.evidence(report["run"]) if row.verdict == "failed"}
    assert noes == {f"w{bad}/suite"}
    checks = local.client.receipt(report["run"]).predicate.checks
    assert {each.path for each in checks if each.exact} == {f"w{at}/suite" for at in range(count) if at != bad}


def test_every_distinct_check_runs_on_the_whole(local):
    checks = ["true", "true", "! [ -e 1.txt ]"]
    report = local.run(together(new_files(3), checks.__getitem__, {"commit": None}))
    assert texts(local.repository) == ["0.txt", "1.txt"] and not report["nodes"]["m2"]["passed"]


@pytest.mark.parametrize(
    ("edit", "code"),
    [
        ("echo other > 0.txt", "merge_conflict"),
        ("touch refused", "commit_refused"),
        ("touch package.json", None),
    ],
)
def test_one_that_does_not_fit_takes_its_own_turn(local, edit, code):
    hook = local.repository / ".git/hooks/pre-commit"
    hook.write_text('#!/bin/sh\ngit diff --cached --name-only | xargs >> "$OUTSIDE/hook"\n! [ -e refused ]\n')
    hook.chmod(0o755)
    first, _, last = new_files(3)

    report = local.run(together([first, edit, last]))

    assert (report["nodes"]["m1"].get("error") or {}).get("code") == code
    assert subjects(local.repository) == ["Change 0", "Change 2", *([] if code else ["Change 1"])]
    assert {"0.txt", "2.txt"} <= set((local.outside / "hook").read_text().splitlines())


def test_one_with_a_build_of_its_own_is_not_checked_with_anothers(local):
    commit(local.repository, {".gitignore": "dist\n"})
    builds = ["mkdir -p dist; cat 0.txt > dist/all", "mkdir -p dist; cat [0-9].txt > dist/all"]
    check = IN_STAGING.format('[ "$(cat dist/all | wc -l)" = 1 ]')
    report = local.run(together(new_files(2), check, before_check=builds.__getitem__))
    assert texts(local.repository) == ["0.txt"] and not report["nodes"]["m1"]["passed"]


def test_a_worktree_that_was_edited_by_hand_does_not_ride_unchecked(local):
    text = together(new_files(2), "! grep -q broken *.txt").replace('"needs": ["w0", "w1"]', '"needs": ["ask"]')
    ask = '{"ask": {"type": "approval", "prompt": "Go", "expires": false, "needs": ["w0", "w1"]}, '
    run = local.run(text.replace("{", ask, 1))["run"]
    (file,) = local.product.home.glob("worktrees/*/*/1.txt")
    file.write_text("broken")
    report = local.decide(run, Answer("ask", True))
    assert texts(local.repository) == ["0.txt"] and not report["nodes"]["m1"]["passed"]
    assert file.read_text() == "broken"


@pytest.mark.slow
@pytest.mark.parametrize("cancels", [False, True])
@pytest.mark.parametrize("moment", ["check", "landing"])
def test_a_batch_lands_whole_or_not_at_all_and_says_which(local, moment, cancels):
    product = local.product
    check = IN_STAGING.format(gated("check")) if moment == "check" else "true"
    if moment == "landing":
        hook = product.repository / ".git/hooks/post-commit"
        hook.write_text(f"#!/bin/sh\n{gated('landing')}\n")
        hook.chmod(0o755)
    run, host = start(product, together(new_files(3), check))
    wait_for_ledger(product, moment)
    if cancels:
        local.client.decide(run, Cancel())
    else:
        host.kill()
        host.wait()
        host = product.spawn("resume", run, "--json")
    open_gate(product, moment)

    report = finish(host, 5 if cancels else 0)

    landed = [number for number in range(3) if report["nodes"][f"m{number}"]["status"] == "succeeded"]
    assert landed == ([] if cancels and moment == "check" else [0, 1, 2])
    assert subjects(product.repository) == [f"Change {number}" for number in landed]
    assert texts(product.repository) == [f"{number}.txt" for number in landed]


def test_a_check_that_passes_on_the_files_that_it_refused_is_called_flaky(local):
    once = IN_STAGING.format('! [ -e 0.txt -a -e 1.txt ] || ! mkdir "$OUTSIDE/once"')
    report = local.run(together(new_files(2), once))
    assert texts(local.repository) == ["0.txt", "1.txt"] and "flaky" in str(report["checks"])


def test_a_merge_that_a_verifier_settles_lands_alone(local):
    settler = '"s": {"type": "verifier", "settles": "m1", "run": "ls *.txt > $OUTSIDE/seen"}, "done"'
    local.run(together(new_files(3)).replace('"done"', settler).replace('"always": [', '"always": ["s", '))
    landed = [f"{each.split()[1]}.txt" for each in subjects(local.repository)]
    assert (local.outside / "seen").read_text().split() == sorted(landed[: landed.index("1.txt") + 1])
    assert len(landed) == 3


@pytest.mark.parametrize("cancels", [False, True])
def test_riders_wait_for_the_decision_on_an_ambiguous_landing(local, monkeypatch, cancels):
    finish_landing = MergeExecution._finish

    def land_and_fail(*given):
        finish_landing(*given)
        raise GraphXError("workspace_io", "the disk failed")

    with monkeypatch.context() as patch:
        patch.setattr(MergeExecution, "_finish", land_and_fail)
        report = local.run(together(new_files(3)))
    run, (need,) = report["run"], report["attention"]
    riders = {"m0", "m1", "m2"} - {need["path"]}
    assert all(each in need["message"] for each in riders)
    if cancels:
        report = local.decide(run, Cancel())
        assert {report["nodes"][each]["status"] for each in riders} == {"queued"}
    report = local.decide(run, Resolve(need["path"], "accept"))
    assert [report["nodes"][f"m{n}"]["value"]["files"] for n in range(3)] == [["0.txt"], ["1.txt"], ["2.txt"]]
    assert len(subjects(local.repository)) == 3


def test_a_pause_during_the_check_keeps_the_riders_from_landing(local):
    pause = IN_STAGING.format('env -u GRAPHX_ATTEMPT graphx pause "$(cat "$OUTSIDE/run")"')
    run = local.start(together(new_files(3), pause))
    (local.outside / "run").write_text(run)
    assert local.follow(run)["status"] == "waiting" and len(texts(local.repository)) <= 1


def test_a_torn_landing_is_not_accepted_and_a_retry_commits_all(local, monkeypatch):
    def write_some(*_):
        write_files(local.repository, {"0.txt": "0\n", "1.txt": "1\n"})
        raise GraphXError("workspace_io", "the disk failed")

    with monkeypatch.context() as patch:
        patch.setattr(MergeExecution, "_finish", write_some)
        report = local.run(together(new_files(3)))
    run, path = report["run"], report["attention"][0]["path"]
    assert "its commit was not made" in local.decide(run, Resolve(path, "accept"))["attention"][0]["message"]
    assert local.decide(run, Resolve(path, "retry"))["outcome"] == "success"
    assert sorted(subjects(local.repository)) == ["Change 0", "Change 1", "Change 2"]
    assert not git(local.repository, "status", "--short")
