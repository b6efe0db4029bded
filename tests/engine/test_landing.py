"""A merge lands only on green, on the branch where the work began."""

from pathlib import Path

import pytest

from graphx.protocol.decisions import Answer, Resolve, Resume
from tests.support.repository import git, write_files
from tests.workspace.merging import write_script


def commits(local, branch="HEAD"):
    return git(local.repository, "log", "--format=%s", branch).split("\n")[:-2]


def ignore(local, pattern):
    write_files(local.repository, {".git/info/exclude": pattern})


def one_worktree(edit, tests="true", merge="", ask=False):
    return f"""
    nodes:
      work:
        type: worktree
        nodes:
          edit: {{{edit}}}
          tests: {{type: verifier, needs: [edit], run: 'echo $PWD >> $OUTSIDE/ledger; {tests}'}}
      ok: {{type: approval, needs: [work], when: {str(ask).lower()}}}
      land: {{type: merge, from: work, after: [ok], {merge}}}
      done: {{type: terminal, outcome: success, needs: [land]}}
    """


TOUCH = "type: command, run: 'touch new'"


def test_the_second_of_two_changes_that_fail_together_does_not_land(local):
    report = local.run("""
    nodes:
      each:
        type: map
        over: "['a', 'b']"
        nodes:
          work:
            type: worktree
            nodes:
              edit: {type: command, run: [touch, "{{ item }}"]}
              tests: {type: verifier, needs: [edit], run: '! { [ -e a ] && [ -e b ]; }'}
          land: {type: merge, from: work, commit: "{{ item }}"}
      done: {type: terminal, outcome: success, needs: [each]}
    """)
    (landed,), (kept,) = commits(local), report["worktrees"].values()
    other = "b" if landed == "a" else "a"
    assert (report["error"]["code"], git(local.repository, "status", "--short")) == ("stale_evidence", "")
    assert (Path(kept, other).exists(), (local.repository / other).exists()) == (True, False)
    assert [each.name for each in Path(kept).parent.iterdir()] == [Path(kept).name]


@pytest.mark.parametrize("tests", ["sh web/run.sh", "web/lib/util.sh"], ids=["fails", "cannot start"])
def test_work_that_needs_an_ignored_file_of_an_agent_is_not_merged_and_the_file_is_kept(local, agent, tests):
    ignore(local, "lib/")
    script = "mkdir -p web/lib; echo true > web/lib/util.sh; chmod +x web/lib/*; "
    script += "echo '. web/lib/util.sh' > web/run.sh"
    report = local.run(one_worktree(agent(script), tests))
    assert (report["error"]["code"], "web/lib/util.sh" in report["error"]["message"]) == (
        "stale_evidence",
        True,
    )
    assert not (local.repository / "web").exists()
    assert Path(report["worktrees"]["work"], "web/lib/util.sh").exists()


def test_merged_checks_run_once_in_the_target_though_its_tree_is_the_same(local, ledger):
    report = local.run(one_worktree(TOUCH))
    assert (report["outcome"], ledger()) == (
        "success",
        [report["nodes"]["work"]["value"]["path"], str(local.repository)],
    )


def test_a_check_that_fails_only_in_the_checkout_blocks_until_that_is_mended(local):
    ignore(local, "built")
    report = local.run(one_worktree("type: command, run: 'touch new built'", "[ -e built ]", "commit: Land"))
    assert (report["status"], commits(local)) == ("blocked", ["Land"])
    assert "the checkout differs from the worktree" in report["attention"][0]["message"]
    write_files(local.repository, {"built": ""})
    assert local.decide(report["run"], Resume())["outcome"] == "success"


def test_an_edit_in_the_checkout_while_the_merge_is_checked_has_it_checked_again(local):
    tests = f"case $PWD in *.merged) [ ! -e clash ] && touch {local.repository}/clash ;; esac"
    report = local.run(one_worktree(TOUCH, tests, "commit: Land"))
    assert (report["error"]["code"], commits(local)) == ("stale_evidence", [])
    assert not (local.repository / "new").exists()


def test_the_checks_of_a_merge_that_left_markers_fall_due_at_the_next_guarded_step(local):
    edit = "type: command, run: 'echo theirs > README.md'"
    parked = local.run(
        one_worktree(edit, '! grep -q "<<<" README.md', "onConflict: markers, commit: Land", ask=True)
    )
    write_files(local.repository, {"README.md": "ours\n"})
    report = local.decide(parked["run"], Answer("ok", True))
    assert (report["nodes"]["land"]["passed"], report["nodes"]["done"]["error"]["code"]) == (
        True,
        "stale_evidence",
    )
    assert commits(local) == []


@pytest.mark.parametrize("lands_on", ["main", "release"])
def test_a_commit_waits_for_the_branch_on_which_the_work_began(local, lands_on):
    run = local.run(one_worktree(TOUCH, merge="commit: Land", ask=True))["run"]
    git(local.repository, "switch", "-qc", "release")
    (need,) = local.decide(run, Answer("ok", True))["attention"]
    assert (need["kind"], "began on branch main" in need["message"], commits(local)) == ("branch", True, [])
    git(local.repository, "switch", "-q", lands_on)
    assert (
        local.decide(run, Resume() if lands_on == "main" else Resolve("land", "accept"))["outcome"] == "success"
    )
    assert {name: commits(local, name) for name in ("main", "release")} == {
        "main": [],
        "release": [],
        lands_on: ["Land"],
    }


def test_a_branch_that_the_run_itself_makes_is_the_one_for_its_commit(local):
    report = local.run("""
    nodes:
      work: {type: worktree, nodes: {edit: {type: command, run: 'touch new'}}}
      branch: {type: command, needs: [work], run: 'git switch -qc feature'}
      land: {type: merge, from: work, needs: [branch], commit: Land}
      done: {type: terminal, outcome: success, needs: [land]}
    """)
    assert (report["outcome"], commits(local, "feature")) == ("success", ["Land"])


@pytest.mark.parametrize(
    ("hook", "keys", "code"),
    [
        ("exit 1", "", "commit_refused"),
        ("exit 1", "hooks: false", None),
        ("sleep 60", "timeout: 1s", "timeout"),
    ],
)
def test_a_commit_goes_through_the_hooks_within_its_timeout(local, hook, keys, code):
    write_files(local.repository, {".git/hooks/pre-commit": f"#!/bin/sh\n{hook}\n"})
    (local.repository / ".git/hooks/pre-commit").chmod(0o755)
    report = local.run(one_worktree(TOUCH, merge=f"commit: Land, {keys}"))
    assert (report["error"] and report["error"]["code"], commits(local)) == (code, [] if code else ["Land"])


def test_a_merge_with_a_slow_signer_times_out_and_lands_nothing(local):
    signer = write_script(local.outside / "signer", "sleep 60")
    git(local.repository, "config", "gpg.program", signer)
    git(local.repository, "config", "commit.gpgSign", "true")
    report = local.run(one_worktree(TOUCH, merge="commit: Land, timeout: 1s"))
    assert (report["error"]["code"], commits(local)) == ("timeout", [])
    assert (git(local.repository, "status", "--short"), local.product.attempt_processes()) == ("", [])
    assert Path(report["worktrees"]["work"], "new").exists()


def test_a_run_goes_on_once_its_renamed_repository_is_put_back(local):
    run = local.run(one_worktree(TOUCH, merge="commit: Land", ask=True))["run"]
    away = local.repository.rename(local.repository.with_name("renamed"))
    assert local.decide(run, Answer("ok", True))["attention"][0]["kind"] == "workspace"
    away.rename(local.repository)
    assert (local.decide(run, Resume())["outcome"], commits(local)) == ("success", ["Land"])


@pytest.mark.parametrize(("theirs", "landed"), [("g() { :; }", []), ("f() { :; }; g() { :; }", ["Land"])])
def test_the_merged_files_are_built_again_before_they_are_tested(local, theirs, landed):
    ignore(local, "app")
    write_files(local.repository, {"lib": "f() { :; }\n", "app": ""})
    run = local.run("""
    nodes:
      work:
        type: worktree
        nodes:
          edit: {type: command, run: 'echo "f || exit 1" > main'}
          build: {type: command, needs: [edit], run: 'cat lib main > app'}
          tests: {type: verifier, needs: [build], run: 'sh app'}
      ok: {type: approval, needs: [work]}
      land: {type: merge, from: work, needs: [ok], commit: Land}
      done: {type: terminal, outcome: success, needs: [land]}
    """)["run"]
    write_files(local.repository, {"lib": f"{theirs}\n"})
    report = local.decide(run, Answer("ok", True))
    assert (report["outcome"] == "success", commits(local)) == (bool(landed), landed)


def test_no_success_rests_on_tests_of_a_build_that_is_older_than_an_outside_change(local):
    ignore(local, "app")
    run = local.run("""
    nodes:
      build: {type: command, run: 'cp README.md app'}
      tests: {type: verifier, needs: [build], run: 'grep -q scratch app'}
      pause: {type: approval, needs: [tests], expires: false}
      done: {type: terminal, outcome: success, needs: [pause]}
    """)["run"]
    write_files(local.repository, {"README.md": "broken\n"})
    assert local.decide(run, Answer("pause", True))["attention"][0]["kind"] == "stale_build"


def built(edit, build, tests, name="later"):
    return f"""
    nodes:
      work:
        type: worktree
        nodes:
          edit: {{{edit}}}
          {name}: {{type: command, needs: [edit], run: 'echo $PWD >> $OUTSIDE/ledger; {build}'}}
          tests: {{type: verifier, needs: [{name}], run: '{tests}'}}
      land: {{type: merge, from: work, commit: Land}}
      done: {{type: terminal, outcome: success, needs: [land]}}
    """


@pytest.mark.parametrize("touch", ["chmod +x lib/util", "touch lib/util", "sed -i s/1/2/ main lib/* || true"])
def test_an_ignored_file_of_an_agent_is_left_out_whoever_touched_it_later(local, agent, touch):
    ignore(local, "lib/")
    edit = agent("mkdir lib; echo 'f() { : 1; }' > lib/util; echo '. lib/util; f 1' > main")
    error = local.run(built(edit, touch, "sh main"))["error"]
    assert (error["code"], "An agent wrote lib/util" in error["message"]) == ("stale_evidence", True)
    assert commits(local) == []


@pytest.mark.parametrize(
    ("by_agent", "name", "build"),
    [
        ("make -s app", "later", "make -s app"),
        ("make -s app", "later", "make -s app other"),
        ("make -s app", "later", "cp main app"),
        ("make -s app", "build", "[ -e app ] || cp main app"),
    ],
    ids=["up to date", "partly up to date", "written again", "named a build"],
)
def test_output_that_an_agent_built_first_is_built_again_and_the_merge_lands(
    local, agent, by_agent, name, build
):
    ignore(local, "app\nother")
    write_files(local.repository, {"Makefile": "app other: main\n\tcp main $@\n"})
    report = local.run(built(agent(f"echo true > main; {by_agent}"), build, "sh app", name))
    assert (report["status"], commits(local)) == ("blocked", ["Land"])


def test_a_build_does_not_run_again_for_an_agents_scratch_file_elsewhere(local, agent, ledger):
    ignore(local, "out/\n*.log")
    report = local.run(built(agent("touch main a.log"), "mkdir out; touch out/app", "true", "build"))
    assert (report["outcome"], len(ledger())) == ("success", 1)


def test_a_check_that_lacks_a_commands_output_in_the_checkout_names_the_files_and_the_command(local):
    ignore(local, "out/")
    report = local.run(built(TOUCH, "mkdir out; touch $(seq -f out/%02g 12)", "[ -e out/01 ]"))
    message = report["attention"][0]["message"]
    assert "work/later (`echo $PWD >> $OUTSIDE/ledger; mkdir out;" in message
    assert "wrote out/01, out/02" in message and "out/10 and 2 more" in message
