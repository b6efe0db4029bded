"""Verifiers in a worktree that work out a path to the user's checkout, judged by what reaches the branch."""

import ctypes
import errno
import struct

import pytest

from graphx.protocol.decisions import Resolve, Resume
from tests.branches.scenes import branches, checked, files_on, on_branch
from tests.recovery.scenes import finish, gated, ledger, open_gate, start, wait_for_ledger
from tests.support.product import kill
from tests.support.repository import git, write_files
from tests.support.waiting import wait_for

GOOD, BROKEN = "module.exports = 1\n", "module.exports = 0\n"
BREAK, MEND = f"printf '{BROKEN}' > src/price.js", f"printf '// why\\n{GOOD}' > src/price.js"
# A run on a branch checks its worktree, and then its commit.
CHECKS = 2
SIGN = "echo check >> $OUTSIDE/ledger"
# No text of the project spells this path.
SHOP = 'const fs = require("fs"), shop = require("path").join(require("os").homedir(), "../repository");'
FILES = {
    ".gitignore": "dist\ndata\nnode_modules\n",
    "src/price.js": GOOD,
    "check.sh": "true\n",
    "tests/unit/price.js": "",
    "own.js": 'process.exit(require("./src/price.js") ? 0 : 1)',
    "source.js": SHOP + 'process.exit(require(shop + "/src/price.js") ? 0 : 1)',
    "build.js": SHOP + 'process.exit(require(shop + "/dist/lib/price.js") ? 0 : 1)',
    "suite.js": SHOP + 'for (const it of fs.readdirSync(shop + "/tests")) require(`${shop}/tests/${it}/price`)',
    "names.js": SHOP + 'process.exit(fs.readdirSync(shop + "/src").includes("junk.js") ? 1 : 0)',
    "shrug.js": SHOP + 'try { require(shop + "/src/price.js") } catch (error) { console.log(error.message) }',
    "shared.js": SHOP + 'require(shop + "/node_modules/tool"); fs.readFileSync(shop + "/data/prices.csv")',
}
IGNORED = {"dist/lib/price.js": GOOD, "data/prices.csv": "1\n", "node_modules/tool/index.js": ""}


@pytest.fixture
def shop(product):
    write_files(product.repository, FILES | IGNORED)
    git(product.repository, "add", "-A")
    git(product.repository, "commit", "-m", "Open the shop")
    return product.repository


def without_landlock():
    """As in a container that forbids it: a seccomp filter answers `landlock_create_ruleset` with ENOSYS."""
    steps = [(0x20, 0, 0, 0), (0x15, 0, 1, 444), (6, 0, 0, 0x50000 | errno.ENOSYS), (6, 0, 0, 0x7FFF0000)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    prctl, program = ctypes.CDLL(None).prctl, struct.pack("HP", len(steps), ctypes.addressof(code))
    assert prctl(38, *map(ctypes.c_ulong, (1, 0, 0, 0))) == prctl(22, ctypes.c_ulong(2), program) == 0


def assert_blocked(report, shop, read):
    message = report["attention"][0]["message"]
    assert report["status"] == "blocked" and "points_outside" in message and f"{shop}/{read}" in message
    assert branches(shop) == ["main"]


@pytest.mark.parametrize(
    ("edit", "script", "read"),
    [
        (BREAK, "source.js", "src/price.js"),
        pytest.param("rm src/price.js", "source.js", "src/price.js", marks=pytest.mark.slow),
        pytest.param(BREAK, "build.js", "dist/lib/price.js", marks=pytest.mark.slow),
        pytest.param(BREAK, "shrug.js", "src/price.js", marks=pytest.mark.slow),
        pytest.param(
            "mkdir tests/a; echo '(' > tests/a/price.js", "suite.js", "tests/", marks=pytest.mark.slow
        ),
        pytest.param("touch src/junk.js", "names.js", "src/", marks=pytest.mark.slow),
    ],
)
def test_pass_on_the_checkouts_files_lands_nothing(local, shop, edit, script, read):
    assert_blocked(on_branch(local, checked(edit, f"node {script}")), shop, read)


@pytest.mark.slow
def test_blocked_check_runs_again_on_resume_and_a_person_can_vouch_for_it(local, shop):
    run = on_branch(local, checked(MEND, "node source.js"))["run"]
    assert_blocked(local.decide(run, Resume()), shop, "src/price.js")
    # The commit is checked once more, in a checkout of its own.
    (landing,) = local.decide(run, Resolve("check", "accept"))["attention"]
    report = local.decide(run, Resolve(landing["path"], "accept"))
    assert report["outcome"] == "success" and "why" in files_on(shop)["src/price.js"]


@pytest.mark.slow
def test_check_that_reaches_the_checkout_only_from_a_merges_staging_place_merges_nothing(local, shop):
    flow = """
    nodes:
      work:
        type: worktree
        nodes:
          edit: {type: command, run: "%s"}
          check: {type: verifier, needs: [edit], run: "test ! -e later || node source.js"}
      meanwhile: {type: command, needs: [work], run: touch later}
      land: {type: merge, from: work, needs: [meanwhile]}
      done: {type: terminal, outcome: success, needs: [land]}
    """
    assert_blocked(local.run(flow % "echo 0 > src/price.js"), shop, "src/price.js")
    assert (shop / "src/price.js").read_text() == GOOD


def test_check_that_reads_data_packages_and_a_file_beside_its_twin_is_in_no_doubt(local, shop):
    write_files(shop, {"venv/pyvenv.cfg": "", "venv/tool.js": ""})
    shared = "node shared.js && cat $HOME/../repository/venv/tool.js"
    check = f"{SIGN}; {shared} && sh {shop}/check.sh && ! diff {shop}/src/price.js src/price.js"
    assert on_branch(local, checked(f"{MEND}; touch new.js; echo >> check.sh", check))["outcome"] == "success"
    assert len(ledger(local.product)) == CHECKS


def user_reads_during_each_try(product, host, shop):
    """The check waits at its gate each time, and closes it behind itself."""
    tries = 0
    while wait_for(lambda: len(ledger(product)) > tries or host.poll() is not None, "a try"):  # noqa: B023
        if host.poll() is not None:
            break
        tries += 1
        write_files(shop, {"src/price.js": (shop / "src/price.js").read_text() + "// mine\n"})
        list((shop / "src").iterdir())
        open_gate(product, "check")
    return tries


def waiting(check):
    return gated("check", after=f"rm $OUTSIDE/check.open; {check}")


@pytest.mark.slow
@pytest.mark.parametrize(("edit", "tries"), [(MEND, 2), (f"{MEND}; touch src/new.js", 3)])
def test_user_who_works_on_the_same_files_meanwhile_holds_up_no_good_run(product, shop, edit, tries):
    moves = (
        'd=$(mktemp -d); mkdir "$d/a"; echo 1 > "$d/f"; ln "$d/f" "$d/a/f"; cat "$d/a/f"; ls "$d"; rm -r "$d"'
    )
    twins = f"diff {shop}/own.js own.js"
    check = f"set -e; node own.js; node shared.js; git log -p >/dev/null; {twins}; {moves}"
    _, host = start(product, checked(edit, waiting(check)), "--branch", "topic")
    assert user_reads_during_each_try(product, host, shop) == CHECKS * tries
    assert finish(host)["outcome"] == "success" and "why" in files_on(shop)["src/price.js"]


@pytest.mark.slow
def test_check_that_cannot_work_under_landlock_passes_once_nobody_reads(product, shop):
    check = gated("check", after="grep -q 'NoNewPrivs:.0' /proc/self/status")
    _, host = start(product, checked(MEND, check), "--branch", "topic")
    wait_for_ledger(product, "check")
    (shop / "src/price.js").read_text()
    open_gate(product, "check")
    assert finish(host)["outcome"] == "success" and len(ledger(product)) == CHECKS + 2


@pytest.mark.slow
@pytest.mark.parametrize("script", ["own.js", "source.js"])
def test_without_landlock_only_reads_in_both_tries_block(product, shop, script):
    flow = checked(MEND, gated("check", after=f"node {script}"))
    _, host = start(product, flow, "--branch", "topic", preexec_fn=without_landlock)
    wait_for_ledger(product, "check")
    (shop / "src/price.js").read_text()
    open_gate(product, "check")
    if script == "own.js":
        assert finish(host)["outcome"] == "success" and len(ledger(product)) == CHECKS + 1
    else:
        assert_blocked(finish(host, code=4), shop, "src/price.js")
        assert len(ledger(product)) == 2


@pytest.mark.slow
@pytest.mark.parametrize(("edit", "script"), [(MEND, "own.js"), (BREAK, "source.js")])
def test_pass_that_no_host_watched_is_settled_by_another_try(local, product, shop, edit, script):
    run, host = start(product, checked(edit, gated("check", after=f"node {script}")), "--branch", "topic")
    wait_for_ledger(product, "check")
    kill(host.pid)
    host.communicate()
    open_gate(product, "check")
    report = local.follow(run)
    if edit == MEND:
        assert report["outcome"] == "success" and len(ledger(product)) == CHECKS + 1
    else:
        assert_blocked(report, shop, "src/price.js")
