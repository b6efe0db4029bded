"""What retries, restores and reruns do to the artifacts."""

import os
from pathlib import Path

import pytest

from graphx.protocol.decisions import Resolve
from graphx.protocol.limits import MB
from graphx.protocol.requests import Rerun
from tests.artifacts.test_names import command, workflow
from tests.support.repository import write_files

FOLDER = {"folder": "{{ run.artifacts }}"}
TOLD = """
from pathlib import Path
from graphx import Context

tries = []

def idle():
    return {}

def tell(context: Context):
    return {"folder": str(context.artifacts)}

def write(folder):
    Path(folder, str(len(tries))).write_text("try")
    tries.append(1)
    assert len(tries) == 2
"""


def script(text, **keys):
    return command(f'cd "$GRAPHX_ARTIFACTS"\n{text}', **keys)


def until(file):
    return f"until [ -e {file} ]; do sleep 0.01; done"


def files_of(local, run):
    folder = Path(local.services.hosts.artifacts(run))
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


def rerun(local, run, **options):
    return local.follow(local.client.rerun(Rerun(run, **options)))


def test_retry_takes_back_the_failed_attempts_files_and_keeps_a_parallel_nodes(local):
    tried = local.outside / "tried"
    first = f"touch {tried}; echo half > half.md; echo half >> plan.md; rm gone.md; {until('other.md')}; exit 1"
    report = local.run(
        workflow(
            FOLDER,
            plan=script("echo plan > plan.md; echo here > gone.md"),
            flaky=script(
                f"[ -e {tried} ] || {{ {first}; }}; echo whole >> plan.md",
                needs=["plan"],
                sideEffect="none",
                retry={"maxAttempts": 2},
            ),
            other=script(
                f"{until('half.md')}; echo other > other.md",
                needs=["plan"],
                sideEffect="none",
            ),
        )
    )

    expected = {"plan.md": "plan\nwhole\n", "gone.md": "here\n", "other.md": "other\n"}
    assert files_of(local, report["run"]) == expected
    [aside] = Path(report["output"]["folder"]).parent.glob("taken-back/*/half.md")
    assert aside.read_text() == "half\n"


def test_restore_of_a_killed_command_takes_back_its_artifacts(local):
    killed = script("echo half > half.md; kill -KILL $$", needs=["plan"])
    run = local.run(workflow({}, plan=script("echo plan > plan.md"), killed=killed))["run"]
    assert "half.md" in files_of(local, run)

    (local.outside / "workflow.yaml").unlink()
    local.client.decide(run, Resolve("killed", "restore"))
    local.client.follow(run)

    folder = Path(local.services.hosts.artifacts(run))
    assert [path.name for path in folder.parent.glob("taken-back/*/*")] == ["half.md"]
    assert files_of(local, run)["plan.md"] == "plan\n"


def test_rerun_has_the_kept_items_files_and_not_the_redone_ones(local):
    mended, gate = local.outside / "mended", local.outside
    meet = f"touch {gate}/$NAME; {until(gate / 'a')}; {until(gate / 'b')}"
    work = f'[ -e {mended} ] && exit; echo $NAME > "review-$NAME.md"; {meet}; [ $NAME = a ]'
    review = script(work, env={"NAME": "{{ item }}"}, sideEffect="none")
    each = {"type": "map", "over": ["a", "b"], "nodes": {"review": review}}
    old = local.run(workflow({}, each=each))["run"]
    mended.touch()

    new = rerun(local, old)

    assert new["outcome"] == "success" and files_of(local, new["run"]) == {"review-a.md": "a\n"}
    assert files_of(local, old) == {"review-a.md": "a\n", "review-b.md": "b\n"}


def test_rerun_redoes_all_who_may_have_written_a_file_so_that_no_old_one_stays(local):
    mended, gate = local.outside / "mended", local.outside
    meet = f"touch {gate}/$NAME; {until(gate / 'a')}; {until(gate / 'b')}"
    work = f"[ -e {mended} ] && exit; [ $NAME = a ] || touch $$; {meet}; [ $NAME = a ]"
    first = f"touch {gate}/began-$NAME; {until(gate / 'began-a')}; {until(gate / 'began-b')}"
    review = script(f"{first}; {work}", env={"NAME": "{{ item }}"}, sideEffect="none")
    old = local.run(workflow({}, each={"type": "map", "over": ["a", "b"], "nodes": {"review": review}}))["run"]
    mended.touch()

    new = rerun(local, old)

    assert (new["outcome"], files_of(local, new["run"]), len(files_of(local, old))) == ("success", {}, 1)


def test_rerun_keeps_a_node_that_reads_the_run_and_points_its_value_at_the_new_folder(local):
    count = local.outside / "count"
    write = f'echo $0 >> {count}; echo first > "$1/log"; printf %s "$1/log"'
    nodes = {
        "write": command(["sh", "-c", write, "{{ run.id }}", "{{ run.artifacts }}"]),
        "append": command(["sh", "-c", 'echo second >> "$0"; cat "$0"', "{{ write.stdout }}"]),
    }
    old = local.run(workflow({"log": "{{ append.stdout }}"}, **nodes))["run"]

    second = rerun(local, old, start_from=("append",))
    third = rerun(local, second["run"], start_from=("append",))

    assert count.read_text() == f"{old}\n"
    assert all(files_of(local, run) == {"log": "first\nsecond\n"} for run in (old, second["run"], third["run"]))


def test_rerun_redoes_what_follows_a_reader_that_writes_its_artifact_anew(local):
    look = command('cp README.md "$GRAPHX_ARTIFACTS/seen"', sideEffect="none")
    old = local.run(workflow({}, look=look, use=script("cp seen used", needs=["look"])))["run"]
    write_files(local.repository, {"README.md": "edited\n"})

    assert files_of(local, rerun(local, old)["run"]) == {"seen": "edited\n", "used": "edited\n"}


def test_rerun_keeps_a_persons_edit_odd_names_and_links(local):
    odd = os.fsdecode(b"caf\xe9 %41\n.md")
    write = script("echo draft > plan.md; mkdir d; ln -s /nowhere d/link; mkfifo pipe")
    old = local.run(workflow({}, write=write, last=command("true", needs=["write"])))["run"]
    write_files(Path(local.services.hosts.artifacts(old)), {"plan.md": "mine\n", odd: "odd\n"})

    new = rerun(local, rerun(local, old, start_from=("last",))["run"], start_from=("last",))["run"]

    assert files_of(local, new) == {"plan.md": "mine\n", odd: "odd\n"}
    assert os.readlink(f"{local.services.hosts.artifacts(new)}/d/link") == "/nowhere"


def test_artifacts_are_shown_with_the_run_and_removed_with_it(local):
    assert local.run(workflow({}, idle=command("true")))["artifacts"] is None
    report = local.run(workflow(FOLDER, write=script("echo found > notes.md")))
    folder = report["output"]["folder"]
    assert report["artifacts"] == folder
    assert folder in local.product.cli("status", report["run"]).stdout

    local.client.gc(0)

    assert not os.listdir(Path(folder).parents[1])


def test_functions_that_cannot_know_the_folder_do_not_look_at_it(local, monkeypatch):
    (local.outside / "idle_steps.py").write_text("def idle():\n    return {}\n")
    looks, stat = [], os.stat
    monkeypatch.setattr(os, "stat", lambda path, **keys: looks.append(str(path)) or stat(path, **keys))

    def looks_in_run_of(count):
        step = {"type": "function", "call": "idle_steps:idle", "sideEffect": "none"}
        report = local.run(workflow({}, **{f"n{number}": step for number in range(count)}))
        assert report["outcome"] == "success"
        return looks.count(local.services.hosts.artifacts(report["run"]))

    assert looks_in_run_of(30) < 10


@pytest.mark.parametrize("folder", ["{{ run.artifacts }}", "{{ tell.folder }}"])
def test_retry_takes_back_what_a_function_wrote_to_a_folder_that_it_was_told_of(local, folder):
    module = f"told_{'run' in folder}"
    (local.outside / f"{module}.py").write_text(TOLD)
    tell = {
        "type": "function",
        "call": f"{module}:{'idle' if 'run' in folder else 'tell'}",
        "sideEffect": "none",
    }
    if "tell" in folder:
        tell["output"] = {"folder": "string"}
    write = {
        "type": "function",
        "call": f"{module}:write",
        "with": {"folder": folder},
        "needs": ["tell"],
        "sideEffect": "none",
        "retry": {"maxAttempts": 2},
    }
    report = local.run(workflow({}, tell=tell, write=write))
    assert report["outcome"] == "success", report
    assert files_of(local, report["run"]) == {"1": "try"}


def add_to_large_file(local, **keys):
    """`more` adds a byte to a large file, and fails the first time."""
    more = f"printf x >> large; test -e {local.outside}/tried || {{ touch {local.outside}/tried; exit 1; }}"
    make = script(f"echo made >> {local.outside}/ledger; truncate -s {65 * MB} large")
    return local.run(workflow({}, make=make, more=script(more, needs=["make"], sideEffect="none", **keys)))


@pytest.mark.parametrize("has_room", [True, False])
@pytest.mark.parametrize("tries", [1, 2])
def test_a_kept_nodes_large_file_is_not_lost_with_a_later_change(local, monkeypatch, tries, has_room):
    if not has_room:
        monkeypatch.setattr("graphx.adapters.host.artifacts.SPARE_DISK_BYTES", 2**62)
    report = add_to_large_file(local, retry={"maxAttempts": tries, "delay": "1ms"})
    if tries == 2 and not has_room:
        assert report["error"]["code"] == "artifacts" and "large" in report["error"]["message"]
    if tries == 1 or not has_room:
        report = rerun(local, report["run"])
    assert report["outcome"] == "success", report["error"]
    assert Path(report["artifacts"], "large").stat().st_size == 65 * MB + 1
    assert (local.outside / "ledger").read_text() == "made\n" * (1 if has_room else 2)
