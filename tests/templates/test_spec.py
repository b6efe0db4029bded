"""The `spec` template, on the real Codex."""

import subprocess
import threading
from pathlib import Path

import pytest

from graphx.adapters.files.documents import read_document
from graphx.adapters.files.workflows import TEMPLATES
from graphx.protocol.decisions import Answer
from tests.support.product import kill
from tests.support.repository import git, write_files
from tests.support.scripted_model import Shell, steps
from tests.workspace.test_redirects import PROJECT, editable_venv

pytestmark = pytest.mark.slow

SPEC = "# Greet\n\nMake the file `hello`, café style.\n\n## Gates\n\n- `cat hello`\n"


@pytest.fixture
def spec(template, product):
    def run(text, name="greet", **inputs):
        write_files(product.repository, {f"specs/{name}/PROMPT.md": text})
        return template("spec", name=name, **inputs)

    return run


def test_failures_go_back_to_the_agent_in_its_worktree_and_then_it_merges(spec, model, product):
    def script(request):
        assert "café" in request.prompt and not (product.repository / "draft").exists()
        command = "mv draft hello" if "hello: No such file" in request.prompt else "echo hi > draft"
        return "Done." if request.step else Shell(command)

    model.script = script
    report = spec(SPEC.replace("\n", "\r\n").encode("utf-16"), name="my $(first) spec")
    expected = {"files": ["hello"], "rounds": 2, "gates": ["cat hello"], "test_changes": [], "checked": True}
    assert report["output"] == expected
    assert ((product.repository / "hello").read_text(), report["worktrees"]) == ("hi\n", {})
    assert len(model.requests[-1].prompts) == 2


def test_an_agent_that_edits_the_gates_runs_out_of_rounds_and_its_worktree_is_kept(spec, model, product):
    model.script = steps("touch draft; printf '## Gates\\n- true\\n' > specs/greet/PROMPT.md")
    report = spec(SPEC, rounds=2)
    assert (report["outcome"], report["output"]["failed"]) == ("failure", ["cat hello"])
    kept = Path(report["output"]["worktree"])
    assert report["worktrees"] == {"work": str(kept)} and (kept / "draft").exists()
    assert (kept / "specs/greet/PROMPT.md").read_text() == SPEC
    assert git(product.repository, "status", "--short") == "?? specs/\n"


@pytest.mark.parametrize("approved", [True, False])
def test_a_spec_with_no_gates_merges_unchecked_unless_it_is_rejected(spec, model, local, approved):
    model.script = steps("touch hello")
    parked = spec("\ufeffMake a file.", approve=True, parallel=True)
    assert "unchecked" in parked["attention"][0]["message"] and "hello" in local.diff(parked["run"], "ask")
    report = local.decide(parked["run"], Answer("ask", approved))
    assert report["outcome"] == ("success" if approved else "failure")
    assert (local.repository / "hello").exists() == approved != bool(report["worktrees"])
    assert not report["output"].get("checked")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("Task\n## Gates\nAll tests must pass.\n", "has no command"),
        ("Task\n\n**Gates**\n- `make`\n", "line 3"),
        (SPEC.encode("latin-1"), "as UTF-8"),
        (" \n", "is empty"),
        ("## Gates\n- `true`\n- make sure that it works\n", "begin a sentence with a capital"),
        ("## Gates\n- `true`\n- `cd . && not-installed -q`\n", "not-installed, which is not installed"),
    ],
)
def test_a_spec_that_cannot_be_read_starts_no_agent(spec, model, text, said):
    report = spec(text)
    assert said in (report["error"]["message"] if report["error"] else report["output"]["reason"])
    assert report["outcome"] != "success" and not model.requests and not report["worktrees"]


def test_a_gate_that_runs_an_ignored_program_needs_it_copied(spec, model, product):
    write_files(product.repository, {".gitignore": "bin/", "bin/tool": "#!/bin/sh\ntest -f hello"})
    (product.repository / "bin/tool").chmod(0o755)
    assert "input `copy`" in spec("## Gates\n- `bin/tool`")["error"]["message"] and not model.requests
    model.script = steps("touch hello")
    assert spec("## Gates\n- `bin/tool`", copy=["bin"])["output"]["files"] == ["hello"]


@pytest.mark.parametrize("copy", [[], [".venv"]], ids=["shared", "copied"])
def test_a_break_in_a_package_that_is_installed_as_editable_fails_the_gates(spec, model, local, copy):
    write_files(local.repository, PROJECT)
    venv = editable_venv(local.repository / ".venv", local.repository)
    inherited = local.services.environment
    inherited.update(VIRTUAL_ENV=str(venv), PATH=f"{venv}/bin:{inherited['PATH']}")
    model.script = steps("echo 'raise SystemExit(7)' > src/shop/price.py")
    report = spec("## Gates\n- `price`", copy=copy, rounds=1)
    assert (report["outcome"], report["output"]["failed"]) == ("failure", ["price"])
    assert 7 in [(node.get("value") or {}).get("exitCode") for node in report["nodes"].values()]
    assert (local.repository / "src/shop/price.py").read_text() == PROJECT["src/shop/price.py"]


def test_an_unknown_name_lists_the_specs_and_cannot_leave_their_folder(template, model, product):
    names = ("specs/a b", "specs/team/c", "elsewhere")
    write_files(product.repository, {f"{name}/PROMPT.md": SPEC for name in names})
    (product.repository / "specs/link").symlink_to("../elsewhere")
    for name in ("a", "../elsewhere", "link"):
        report = template("spec", name=name)
        assert (report["outcome"], report["output"]["specs"]) == ("failure", ["a b", "team/c"])
    assert not model.requests


def share_of(request):
    return request.prompt.partition("<your_share>")[2].partition("</")[0].replace("-", "").split()


@pytest.mark.parametrize("clash", [False, True])
def test_two_agents_share_the_open_items_and_a_third_resolves_their_conflict(spec, model, product, clash):
    together, shares = threading.Barrier(2, timeout=60), []

    def script(request):
        if request.step:
            return "Done."
        if "<your_share>" not in request.prompt:
            # It takes two tries, and the gates alone would let the markers through.
            return Shell("echo both > README.md") if "markers are left" in request.prompt else "Done."
        share = share_of(request)
        shares.append(share)
        together.wait()
        return Shell(f"touch {' '.join(share)}" + f"; echo {share[0]} > README.md" * clash)

    model.script = script
    report = spec("- [ ] a\n- [x] old\n- [ ] b\n- [ ] c\n## Gates\n- [ ] `ls a b c`\n", parallel=True)
    assert (report["outcome"], sorted(shares)) == ("success", [["a", "b"], ["c"]])
    assert (report["output"]["rounds"], report["worktrees"]) == (1 + clash, {})
    assert report["nodes"]["work/build[1]/implement"]["attempts"] == clash
    assert (product.repository / "README.md").read_text() == ("both\n" if clash else "scratch\n")


def test_gates_that_fail_after_a_clean_split_merge_nothing(spec, model, product):
    model.script = lambda request: "Done." if request.step else Shell(f"touch {share_of(request)[0]}")
    report = spec("- [ ] a\n- [ ] b\n## Gates\n- `false`\n", parallel=True, rounds=1)
    assert (report["outcome"], report["output"]["failed"]) == ("failure", ["false"])
    assert git(product.repository, "status", "--short") == "?? specs/\n"


def test_a_phase_starts_from_the_reconciled_work_before_it_and_a_dropped_item_is_taken_up(spec, model, product):
    commands = {
        "a": "echo a > base",
        "b": "echo b > base",
        "c": "cp base c",
        "d": "true",
        "conflicts in": "echo ab > base",
        "changed nothing:\n- d": "touch d",
    }

    def script(request):
        asked = share_of(request) or [key for key in commands if " " in key and key in request.prompt]
        return "Done." if request.step else Shell(commands[asked[0]])

    model.script = script
    report = spec("## One\n- [-] a\n- [ ] b\n## Two\n- [ ] c\n- [ ]* d\n## Gates\n- true", parallel=True)
    assert report["output"]["files"] == ["base", "c", "d"]
    assert (product.repository / "c").read_text() == "ab\n"


@pytest.mark.parametrize("first_gate", ["true", "false"])
def test_a_rerun_builds_the_spec_as_it_is_now(product, codex, model, first_gate):
    model.script = lambda request: (
        "Done." if request.step else Shell(f"touch {'new' if 'NEW' in request.prompt else 'old'}")
    )
    write_files(product.repository, {"specs/greet/PROMPT.md": f"OLD\n## Gates\n- `{first_gate}`"})
    first = product.json("run", "spec", "-i", "name=greet", "-i", "rounds=1", code=None)
    write_files(product.repository, {"specs/greet/PROMPT.md": "NEW\n## Gates\n- `ls new`"})
    output = product.json("rerun", first["run"])["output"]
    assert (output["gates"], output["files"]) == (["ls new"], ["new"])


def test_an_interrupted_run_resumes_where_it_was(product, codex, model):
    reached, go_on = threading.Event(), threading.Event()

    def script(request):
        if request.step:
            return "Done."
        if "<failed_gate>" in request.prompt:
            reached.set()
            assert go_on.wait(60)
        return Shell("echo line >> hello")

    model.script = script
    write_files(product.repository, {"specs/greet/PROMPT.md": "Task\n## Gates\n- `test $(wc -l < hello) = 2`"})
    started = product.json("run", "spec", "-i", "name=greet", "--detach")
    assert reached.wait(60)
    kill(started["hostPid"])
    go_on.set()
    assert product.json("resume", started["run"])["output"]["rounds"] == 2
    assert ((product.repository / "hello").read_text(), len(model.requests)) == ("line\nline\n", 4)


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_a_block_of_gates_shares_a_shell_and_fails_if_any_command_does(tmp_path, shell):
    node = read_document(TEMPLATES / "spec.yaml").data
    for name in ("work", "build", "gates", "check"):
        node = node["nodes"][name]
    for gate, code in {
        "# set up\nmkdir a\ncd a\nX=1\ntest $X = 1 &&\n  test -d \\\n ../a": 0,
        "cat > f <<'EOF'\nfalse\nEOF\nfor x in 1; do\n grep false f\ndone": 0,
        "false && true\ntrue": 1,
        "! true\ntrue": 1,
        "cat\nexit 7": 7,
        "if true; then": 2,
        "./not-written-yet.sh": 1,
        "not-installed a/b": 127,
    }.items():
        command, environment = (
            [shell, "-c", node["env"]["STEPS"], shell],
            {"GATE": gate, "PATH": "/usr/bin:/bin"},
        )
        done = subprocess.run(command, cwd=tmp_path, env=environment, input=b"", capture_output=True)
        assert done.returncode == code, gate


def test_gates_that_name_the_checkout_test_the_work_or_start_no_agent(spec, model, product):
    repo = product.repository
    write_files(repo, PROJECT | {"check.sh": f"cd {repo} && python3 src/shop/price.py\n"})
    editable_venv(repo / ".venv", repo)
    error = spec("## Gates\n- `sh check.sh`")["error"]
    assert (error["code"], model.requests) == ("points_outside", []) and "check.sh" in error["message"]

    gates = [f"{repo}/.venv/bin/python -I -c 'import shop.price'", f"cd {repo} && python3 src/shop/price.py"]
    text = "## Gates\n" + "".join(f"- `{gate}`\n" for gate in gates)
    model.script = steps("echo 'broken(' > src/shop/price.py")
    assert spec(text, rounds=1)["output"]["failed"] == gates
    assert (repo / "src/shop/price.py").read_text() == PROJECT["src/shop/price.py"]
    model.script = steps("echo 'price = 1' > src/shop/price.py")
    assert spec(text)["output"]["checked"] and (repo / "src/shop/price.py").read_text() == "price = 1\n"


def test_a_spec_gives_up_when_only_edits_that_are_undone_are_left(spec, model):
    model.script = steps("touch draft; echo more >> specs/greet/PROMPT.md")
    output = spec(SPEC)["output"]
    assert output["rounds"] == 3 and output["reason"].startswith("Nothing was changing")
