"""Commands in a worktree that name the user's checkout, judged by whether broken code reaches it."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from graphx.adapters.host.commands import CommandExecutor
from graphx.adapters.host.pointed import PointedExecutor
from graphx.adapters.host.workspace.pointing import pointed
from graphx.protocol.errors import GraphXError
from graphx.protocol.tasks import CommandTask
from tests.support.repository import git, write_files
from tests.workspace.conftest import execute
from tests.workspace.test_redirects import PROJECT, edit, editable_venv, refusal, shell

MAIN = "-c 'from shop.price import main; main()'"
SHOP = PROJECT | {
    ".gitignore": PROJECT[".gitignore"] + "data\n*.log\n",
    "tests/check.py": "from shop.price import main\nmain()\n",
    "tests/name": "user\n",
}


class Shop:
    """A project that is installed in two venvs, and a worktree in which it prints `agent` for `user`."""

    def __init__(self, bench, name="repo", copy=()):
        self.bench, self.repo = bench, bench.repository(SHOP, name)
        write_files(self.repo, {"data/prices.csv": "prices\n", "build/shop": "#!/bin/sh\necho user\n"})
        (self.repo / "build/shop").chmod(0o755)
        editable_venv(self.repo / ".venv", self.repo)
        self.venv = editable_venv(bench.folder / "outside", self.repo)
        self.work = bench.checkout(self.repo, copy)
        edit(self.work)
        write_files(self.work, {"tests/name": "agent\n"})

    def filled(self, text):
        return text.replace("REPO", str(self.repo)).replace("VENV", str(self.venv))

    def run(self, run, env=None, cwd=None, work=None, stdin=""):
        """What it prints, or why it is refused."""
        work = work or self.work
        place = self.bench.worktree(work)
        env = {name: self.filled(value) for name, value in (env or {}).items()}
        run = self.filled(run) if isinstance(run, str) else tuple(map(self.filled, run))
        task = CommandTask(
            run,
            self.bench.workspaces.environment(place, env),
            self.filled(stdin),
            cwd and self.filled(cwd),
            False,
        )
        try:
            task = pointed(place, task, str(work), "tests")
        except GraphXError as error:
            assert error.failure.code == "points_outside"
            return error.failure.message
        argv = ["sh", "-c", task.run] if isinstance(task.run, str) else task.run
        done = subprocess.run(
            argv,
            cwd=task.cwd or work,
            env=os.environ | task.env,
            input=task.stdin,
            capture_output=True,
            text=True,
        )
        return (done.stdout + done.stderr).strip()


@pytest.fixture
def shop(bench):
    return Shop(bench)


def test_isolated_python_that_is_called_by_its_full_path_imports_the_worktree(shop):
    for folder in ("REPO/.venv", "VENV"):
        for start in ("%s -I", "%s -E", "PYTHONPATH=tests %s", "env -i %s", "unset PYTHONPATH; %s"):
            assert shop.run(f"{start % f'{folder}/bin/python'} {MAIN}") == "agent", (folder, start)
        assert shop.run([f"{folder}/bin/python", "-I", "tests/check.py"]) == "agent"
        assert shop.run(["env", "-i", f"{folder}/bin/price"]) == "agent"
        assert shop.run(f". {folder}/bin/activate && python -I {MAIN}") == "agent"
        assert shop.run(f'"$PY" -I {MAIN}', {"PY": f"{folder}/bin/python"}) == "agent"
        assert shop.run('eval "$GATE"', {"GATE": f"{folder}/bin/python -I {MAIN}"}) == "agent"
    staging = shop.bench.stage(shop.repo, shop.work)
    edit(staging, "staging")
    assert shop.run(f"VENV/bin/python -I {MAIN}", work=staging) == "staging"


def test_paths_into_the_checkout_lead_into_the_worktree(shop, monkeypatch):
    monkeypatch.setenv("HOME", str(shop.bench.folder))
    (shop.bench.folder / "alias").symlink_to(shop.repo)
    scripts = [
        "cd REPO && cat tests/name",
        "cd 'REPO/' && cat tests/name",
        "cat REPO/tests/name",
        "cat REPO/tests/n*e",
        "cat REPO/data/../tests/name",
        "cat ~/repo/tests/name",
        'cat "$HOME/repo/tests/name"',
        'cat "${HOME}"/alias/tests/name',
        "top=REPO; cat $top/tests/name",
        "sh -c 'cd REPO/tests; cat name'",
        "mkdir REPO/out && cd REPO/out && cat ../tests/name",
        "PYTHONPATH=REPO/src python3 REPO/tests/check.py",
    ]
    assert {script: shop.run(script) for script in scripts} == dict.fromkeys(scripts, "agent")
    assert shop.run(["cat", "REPO/tests/name"]) == "agent"
    assert shop.run(["sh", "-c", "cd REPO && cat tests/name"]) == "agent"
    assert shop.run("cat name", cwd="REPO/tests") == "agent"
    assert shop.run('cat "$TOP/tests/name"', {"TOP": "REPO"}) == "agent"
    assert shop.run('eval "$GATE"', {"GATE": "cd REPO && cat tests/name"}) == "agent"
    assert shop.run(["sh", "-e"], stdin="cat REPO/tests/name") == "agent"
    (shop.work / "tests/name").unlink()
    assert "No such file" in shop.run("cat REPO/tests/name")
    assert git(shop.repo, "status", "--short") == ""


def test_command_with_very_many_paths_is_pointed(shop):
    assert shop.run(["sh", "-c", 'cat "$1"', "sh", "REPO/tests/name", *["/a/b"] * 3000]) == "agent"


def test_paths_with_spaces_are_pointed_however_they_are_quoted(bench):
    bench.home = bench.folder / "graphx's home"
    (bench.home / "files").mkdir(parents=True)
    shop = Shop(bench, "my repo")
    escaped = str(shop.repo).replace(" ", "\\ ")
    for script in ('cat "REPO/tests/name"', "cat 'REPO'/tests/name", f"cat {escaped}/tests/name"):
        assert shop.run(script) == "agent", script
    assert shop.run(["REPO/.venv/bin/python", "-I", "REPO/tests/check.py"]) == "agent"


@pytest.mark.parametrize("copy", [[], ["*"]])
def test_data_and_deliveries_stay_in_the_checkout(bench, copy):
    shop = Shop(bench, copy=copy)
    write_files(shop.repo, {"data/prices.csv": "newer\n"})
    write_files(
        shop.work, {"read.sh": shop.filled("# See REPO/src.\necho REPO/src >&-\ncat REPO/data/prices.csv")}
    )
    assert shop.run("cat REPO/data/prices.csv; cd REPO/data && cat *.csv") == "newer\nnewer"
    assert shop.run("sh read.sh 2>/dev/null") == "newer"
    assert shop.run('cat "$TOP/data/prices.csv" "$TOP/tests/name"', {"TOP": "REPO"}) == "newer\nagent"
    assert shop.run("diff REPO/tests/name tests/name | grep -c '^[<>]'") == "2"
    write_files(shop.work, {"tests/check.py": "edited"})
    put_back = '[ ! -f "$TOP/$FILE" ] || { rm "$FILE" && cp "$TOP/$FILE" "$FILE"; }; head -c4 "$FILE"'
    assert shop.run(put_back, {"TOP": "REPO", "FILE": "tests/check.py"}) == "from"
    assert shop.run(["echo", "Look at REPO/src"]) == f"Look at {shop.repo}/src"
    shop.run(
        "echo a > REPO/data/new.csv; echo b | tee REPO/run.log; cp tests/name REPO/build/; touch REPO/c.log"
    )
    assert all((shop.repo / name).exists() for name in ("data/new.csv", "run.log", "build/name", "c.log"))


def test_ignored_build_is_refused_unless_the_worktree_has_its_own(shop):
    assert "add `./build/shop` to the worktree's `copy`" in shop.run("REPO/build/shop")
    assert "add `./build` to the worktree's `copy`" in shop.run("./shop", cwd="REPO/build")
    write_files(shop.work, {"build/shop": "echo agent\n"})
    assert shop.run("sh REPO/build/shop") == "agent"


GATES = {
    "sh check.sh": ("check.sh", "set -e\n%s\n"),
    "make -s test": ("Makefile", "other:\n\tcd REPO\ntest:\n\t%s\n"),
    "npm test --silent": ("package.json", '{"scripts": {"test": "%s", "other": "cd REPO"}}'),
}


@pytest.mark.parametrize("gate", GATES)
def test_gate_script_that_would_reach_the_checkout_is_refused_by_name(shop, gate):
    name, template = GATES[gate]

    def run(line):
        write_files(shop.work, {name: shop.filled(template % line)})
        return shop.run(gate)

    for line in ("cd REPO && cat tests/name", "cat REPO/tests/name"):
        assert run(line).startswith(f"{name}, which tests runs, points to {shop.repo}")
    for start in ("VENV/bin/python -I", "PYTHONPATH=tests REPO/.venv/bin/python", "env -i VENV/bin/price"):
        found = run(f"{start} tests/check.py")
        assert found.startswith(name) and f"points to {shop.repo}/src" in found, found
    assert run("REPO/.venv/bin/python tests/check.py") == "agent"


def test_other_ways_into_the_checkout_are_refused(shop, monkeypatch):
    home = shop.bench.folder / "user"
    write_files(home, {"bin/gate": shop.filled("#!/bin/sh\ncd REPO\n")})
    (home / "bin/gate").chmod(0o755)
    monkeypatch.setenv("PATH", f"{home}/bin:{os.environ['PATH']}")
    for script in ("gate", "~/bin/gate", "cd REPO/data && cat ../tests/name", "cd REPO && .venv/bin/price"):
        assert f"points to {shop.repo}" in shop.run(script), script


def test_isolation_is_followed_from_script_to_script(shop):
    files = {
        "exports.sh": "export PYTHONPATH=tests\nsh plain.sh\n",
        "activates.sh": ". VENV/bin/activate\npython -I tests/check.py\n",
        "adds.sh": 'export PYTHONPATH="tests${PYTHONPATH:+:$PYTHONPATH}"\nenv -i true\nsh plain.sh\n',
        "plain.sh": "VENV/bin/python tests/check.py\n",
        "Makefile": "PY = VENV/bin/python\nexport PYTHONPATH := tests\ntest:\n\t$(PY) tests/check.py\n",
        "adds.mk": "export PYTHONPATH := tests:$(PYTHONPATH)\ntest:\n\t@sh plain.sh\n",
        "check.py": "import sys\nsys.path.insert(0, 'REPO/src')\n",
    }
    write_files(shop.work, {name: shop.filled(text) for name, text in files.items()})
    for gate in ("sh exports.sh", "sh activates.sh", "env -i sh plain.sh", "make", "python3 check.py"):
        assert f"points to {shop.repo}/src" in shop.run(gate), gate
    assert [shop.run(gate) for gate in ("sh adds.sh", "make -f adds.mk --no-print-directory")] == [
        "agent",
        "agent",
    ]


def interpreter_with(folder, project):
    """A Python installation of its own, as conda makes, that has the project as editable."""
    real = os.path.realpath(sys.executable)
    library = os.path.dirname(os.__file__)
    own = folder / "lib" / os.path.basename(library)
    write_files(own, {"site-packages/shop.pth": f"{project}\n"})
    for name in set(os.listdir(library)) - {"site-packages"}:
        (own / name).symlink_to(f"{library}/{name}")
    (folder / "bin").mkdir()
    shutil.copy(real, folder / "bin/python3")
    (folder / "bin/python").symlink_to("python3")
    return folder / "bin"


def test_isolated_python_outside_a_venv_is_pointed_or_refused(shop, monkeypatch):
    programs = interpreter_with(shop.bench.folder / "conda", shop.repo / "src")
    assert subprocess.check_output([programs / "python", "-I", shop.repo / "tests/check.py"]) == b"user\n"
    assert f"points to {shop.repo}/src" in shop.run(f"PYTHONPATH=tests {programs}/python {MAIN}")
    monkeypatch.setenv("PATH", f"{programs}:/usr/bin:/bin")
    shop.work = shop.bench.checkout(shop.repo)
    edit(shop.work)
    for start in ("python", "PYTHONPATH=tests python"):
        assert shop.run(f"{start} {MAIN}") == "agent"
    for start in ("python -I", "PYTHONPATH=tests python -s", 'env -i PATH="$PATH" python'):
        assert f"{programs}/python points to {shop.repo}/src" in shop.run(f"{start} {MAIN}")


def test_isolated_python_never_imports_the_checkout_from_the_user_site(shop, monkeypatch):
    python = os.path.realpath(sys.executable)
    site = subprocess.check_output([python, "-m", "site", "--user-site"], text=True).strip()
    write_files(site, {"shop.pth": f"{shop.repo}/src\n"})
    monkeypatch.setenv("PATH", f"{os.path.dirname(python)}:/usr/bin:/bin")
    shop.work = shop.bench.checkout(shop.repo)
    edit(shop.work)
    assert shop.run(f"PYTHONPATH=tests python3 {MAIN}") == "agent"
    assert "No module named 'shop'" in shop.run(f"python3 -I {MAIN}")
    assert f"points to {shop.repo}/src" in shop.run(f'env -i HOME="$HOME" {python} {MAIN}')


def test_staging_cuts_what_leads_to_the_users_build_and_a_failure_names_it(shop):
    bench, repo, work = shop.bench, shop.repo, shop.work
    write_files(repo, {"node_modules/left-pad/index.js": "", "run.log": ""})
    (repo / "node_modules/shop").symlink_to("../src/shop")
    write_files(work, {".env": f"SHOP={repo}/build/shop\nLOG={repo}/run.log\n"})
    for name, target in {"tool.log": "build/shop", "data": "data", "node_modules": "node_modules"}.items():
        (work / name).symlink_to(repo / target)

    staging = bench.stage(repo, work)

    assert [(staging / name).exists() for name in ("tool.log", "node_modules", "data")] == [False, False, True]
    assert (staging / ".env").read_text() == f"SHOP={staging}/build/shop\nLOG={repo}/run.log\n"
    executor = PointedExecutor(CommandExecutor())
    passed, failed = (
        execute(executor, bench.job(bench.worktree(staging), CommandTask(run)))
        for run in ("true", "./tool.log")
    )
    executor.close()
    assert (passed.code, passed.log, failed.code) == (0, "", 127)
    assert f"{repo}/build/shop is your checkout's own" in failed.log


def test_editable_install_of_an_ignored_build_is_cut_where_it_is_not_refused(shop):
    write_files(shop.repo, {"build/lib/built.py": ""})
    write_files(next(shop.venv.glob("lib/*/site-packages")), {"built.pth": f"{shop.repo}/build/lib\n"})
    for place in (shop.work, shop.bench.stage(shop.repo, shop.work)):
        assert "No module named 'built'" in shell(
            shop.bench, place, f"{shop.venv}/bin/python -c 'import built'"
        )
        assert "No module named 'built'" in shop.run("VENV/bin/python -I -c 'import built'", work=place)


def test_link_of_the_revision_is_refused_for_a_build_and_kept_for_data(shop):
    (shop.repo / "prices").symlink_to(shop.repo / "data")
    for copy in ([], ["*"]):
        assert (shop.bench.checkout(shop.repo, copy) / "prices").resolve() == shop.repo / "data"
    (shop.repo / "tool").symlink_to(shop.repo / "build/shop")
    assert "the link tool" in refusal(shop.bench, shop.repo)


FLOW = """
inputs: {gates: {type: array, items: {type: string}}, price: string}
nodes:
  work:
    type: worktree
    nodes:
      edit:
        type: command
        env: {PRICE: "{{ inputs.price }}", STARTED: %s}
        run: touch "$STARTED"; echo "$PRICE" > src/shop/price.py
      gates:
        type: map
        needs: [edit]
        over: inputs.gates
        as: gate
        nodes:
          check: {type: verifier, run: [sh, -c, "{{ gate }}"]}
  land: {type: merge, from: work}
  done: {type: terminal, outcome: success, needs: [land]}
"""


@pytest.fixture
def run_with(local):
    repo = local.repository
    write_files(repo, SHOP | {"check.sh": f"cd {repo} && python3 src/shop/price.py\n"})
    editable_venv(repo / ".venv", repo)
    flow = FLOW % json.dumps(str(local.outside / "started"))
    return lambda gate, price: local.run(flow, {"gates": [gate.replace("REPO", str(repo))], "price": price})


@pytest.mark.parametrize(
    "gate", ["REPO/.venv/bin/python -I tests/check.py", "cd REPO && python3 src/shop/price.py"]
)
def test_broken_work_is_not_merged_and_good_work_is(local, run_with, gate):
    price = local.repository / "src/shop/price.py"
    assert run_with(gate, "broken(")["outcome"] != "success"
    assert price.read_text() == SHOP["src/shop/price.py"]
    assert run_with(gate, "def main(): pass")["outcome"] == "success"
    assert price.read_text() == "def main(): pass\n"


def test_gate_script_that_enters_the_checkout_stops_the_run_before_any_work(local, run_with):
    error = run_with("sh check.sh", "broken(")["error"]
    assert error["code"] == "points_outside" and "check.sh, which work/gates/check runs," in error["message"]
    assert not (local.outside / "started").exists()
    assert (local.repository / "src/shop/price.py").read_text() == SHOP["src/shop/price.py"]


def test_checkout_as_before_points_an_absolute_link_of_the_revision_at_itself(local):
    write_files(local.repository, {"code": "old\n", "test": "old\n"})
    (local.repository / "link").symlink_to(local.repository / "test")
    report = local.run("""
nodes:
  edit: {type: command, run: "echo new > test"}
  before:
    type: worktree
    needs: [edit]
    asBefore: [test]
    copy: ["*"]
    nodes:
      tests: {type: verifier, run: grep old link, expires: false}
  done: {type: terminal, outcome: success, needs: [before]}
""")
    assert report["outcome"] == "success"
    assert os.readlink(local.repository / "link") == str(local.repository / "test")


def test_env_that_is_no_mapping_fails_its_command_and_not_the_host(local):
    flow = """
inputs: {env: {}}
nodes:
  work:
    type: worktree
    nodes:
      edit: {type: command, run: "true", env: "{{ inputs.env }}"}
  done: {type: terminal, outcome: success, needs: [work]}
"""
    error = local.run(flow, {"env": ["A=1"]})["error"]
    assert error["code"] == "expression" and "env" in error["message"]


def test_inner_maps_unknown_item_is_not_taken_for_the_outer_maps(local):
    write_files(local.repository, {"check.sh": f"cd {local.repository}\n"})
    report = local.run("""
nodes:
  work:
    type: worktree
    nodes:
      outer:
        type: map
        over: [check.sh]
        nodes:
          find: {type: command, sideEffect: none, run: echo /dev/null}
          inner:
            type: map
            over: find.stdout | lines
            nodes:
              check: {type: command, sideEffect: none, run: [sh, "{{ item }}"]}
  done: {type: terminal, outcome: success, needs: [work]}
""")
    assert report["outcome"] == "success"


def test_script_that_would_install_the_worktree_into_the_users_venv_is_refused(shop, monkeypatch):
    monkeypatch.setenv("HOME", str(shop.bench.folder))
    write_files(shop.venv, {"bin/pip": f"#!{shop.venv}/bin/python\nprint('installed')\n"})
    (shop.venv / "bin/pip").chmod(0o755)
    write_files(shop.work, {"dev.txt": "left-pad\n-e .\n"})

    def make(line):
        write_files(shop.work, {"Makefile": f"install:\n\t{line}\n"})
        return shop.run("make -s install")

    for line in (
        "$(HOME)/outside/bin/pip install -q -e .",
        "~/outside/bin/python -m pip install '.[dev]'",
        ". ~/outside/bin/activate && pip install -r dev.txt",
        "uv pip install --python ~/outside/bin/python -e .",
    ):
        assert make(line).startswith("Makefile, which tests runs, has `"), line
    assert make("$(HOME)/outside/bin/pip install left-pad") == "installed"
    assert shop.run("VENV/bin/pip install -e .") == "installed"
    monkeypatch.setenv("PATH", f"{shop.venv}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("VIRTUAL_ENV", str(shop.venv))
    shop.work = shop.bench.checkout(shop.repo)
    assert make("pip install -e .") == "installed"


def test_command_that_walks_from_home_into_the_checkout_is_refused(shop, monkeypatch):
    monkeypatch.setenv("HOME", str(shop.bench.folder))
    for home in ("cd ~", 'cd "$HOME"', "cd"):
        assert f"points to {shop.repo}" in shop.run(f"{home} && cd repo && cat tests/name"), home
    assert shop.run("cd ~ && cd outside && ls pyvenv.cfg") == "pyvenv.cfg"


@pytest.mark.parametrize(
    ("write", "check", "is_refused"),
    [
        ("echo new > REPO/code.py", "cat REPO/check", True),
        ("cp check REPO/code.py", "cd REPO && cat check", True),
        ("echo new >> REPO/ledger", "cd REPO && cat check", False),
        ("echo new > REPO/code.py", "cat check", False),
    ],
)
def test_write_to_the_checkouts_code_is_refused_only_beside_a_pointed_path(local, write, check, is_refused):
    repo = local.repository
    write_files(repo, {"code.py": "mine\n", "ledger": "", "check": "new\n"})
    flow = f"""
nodes:
  work:
    type: worktree
    nodes:
      write: {{type: command, run: "{write}"}}
      check: {{type: verifier, needs: [write], run: "{check}"}}
  done: {{type: terminal, outcome: success, needs: [work]}}
"""
    report = local.run(flow.replace("REPO", str(repo)))
    written = (repo / "code.py").read_text() + (repo / "ledger").read_text()
    if is_refused:
        assert (report["error"]["code"], written) == ("points_outside", "mine\n")
        assert "use relative paths" in report["error"]["message"]
    else:
        assert report["outcome"] == "success" and "new" in written


def test_delivery_of_code_through_a_variable_contradicts_nothing(shop):
    assert shop.run('cp tests/name "$TOP/tests/check.py"', {"TOP": "REPO"}) == ""
    assert (shop.repo / "tests/check.py").read_text() == "agent\n"
