"""A hand edit among installed packages never makes a merge land, and a check never destroys one unsaved."""

import json
import os
import subprocess
import tarfile
from base64 import urlsafe_b64encode
from hashlib import sha256

import pytest

from tests.support.repository import git, write_files

NPM = "npm --offline --no-audit --no-fund --no-update-notifier --loglevel=error --cache $OUTSIDE/npm"
SITE = ".venv/lib/python3.12/site-packages"
PAD, LIB = "node_modules/pad/index.js", f"{SITE}/lib/core.py"
UNLISTED = f"{SITE}/unlisted.pth"


def wheel_files(name, text):
    digest = urlsafe_b64encode(sha256(text.encode()).digest()).rstrip(b"=").decode()
    record = f"{name}/core.py,sha256={digest},{len(text)}\n{name}-1.dist-info/RECORD,,\n"
    return {f"{SITE}/{name}/core.py": text, f"{SITE}/{name}-1.dist-info/RECORD": record}


def commit(local, files):
    write_files(local.repository, files)
    git(local.repository, "add", "--all")
    git(local.repository, "commit", "--quiet", "--message", "more")


def shell(local, script):
    environment = local.product.environment | {"OUTSIDE": str(local.outside)}
    subprocess.run(script, shell=True, cwd=local.repository, env=environment, check=True)


@pytest.fixture
def installed(local):
    """A checkout with packages as npm and pip leave them."""
    commit(local, {".gitignore": "node_modules\n.venv\n", "package.json": "{}"})
    files = {PAD: "old\n", "node_modules/pad/package.json": "{}", "node_modules/pad/other.js": ""}
    files |= {"node_modules/.package-lock.json": "{}", ".venv/pyvenv.cfg": "", **wheel_files("lib", "old\n")}
    files |= {UNLISTED: ""}
    write_files(local.repository, files)
    for path in files:
        os.utime(local.repository / path, (1e9, 1e9))


def run(local, edit, check, copy="[node_modules, .venv]", merge="commit: Land", then=""):
    return local.run(f"""
    nodes:
      work:
        type: worktree
        copy: {copy}
        nodes:
          edit: {{{edit}}}
          tests: {{type: verifier, needs: [edit], run: {json.dumps(check)}}}
          {then}
      land: {{type: merge, from: work, {merge}}}
      done: {{type: terminal, outcome: success, needs: [land]}}
    """)


@pytest.mark.parametrize(
    ("edit", "check", "path", "merge"),
    [
        ("echo new > %s", "grep new %s", PAD, ""),
        ("echo new > %s", "grep new %s", LIB, "commit: Land"),
        ("rm %s", "! test -e %s", PAD, "commit: Land"),
        *(
            pytest.param(*each, "commit: Land", marks=pytest.mark.slow)
            for each in [
                ("rm %s", "! test -e %s", LIB),
                ("rm %s", "! test -e %s", UNLISTED),
                ("touch %s", "test -e %s", f"{SITE}/shim.py"),
                ("mkdir node_modules/x; touch %s", "test -e %s", "node_modules/x/package.json"),
                ("echo new > %s; touch node_modules/.package-lock.json", "grep new %s", PAD),
                ("rm -r node_modules/pad # %s", "! test -e %s", PAD),
            ]
        ),
    ],
)
@pytest.mark.usefixtures("installed")
def test_work_that_passes_only_by_a_hand_edit_of_a_package_does_not_land(
    local, agent, edit, check, path, merge
):
    report = run(local, agent("touch work; " + edit % path), check % path, merge=merge)
    assert (report["error"]["code"], path in report["error"]["message"]) == ("stale_evidence", True)
    assert not (local.repository / "work").exists()


@pytest.mark.usefixtures("installed")
def test_a_wheel_and_the_caches_that_an_agent_leaves_reach_the_checks_of_the_merge(local, agent):
    caches = ["node_modules/.cache/a", "node_modules/.vite/b", f"{SITE}/lib/__pycache__/core.pyc"]
    files = wheel_files("more", "new\n") | dict.fromkeys(caches, "")
    write_files(local.outside / "files", files)
    run(local, agent("touch work; cp -r $OUTSIDE/files/. ."), f"ls {' '.join(files)}")
    assert (local.repository / "work").exists()


@pytest.mark.slow
@pytest.mark.usefixtures("installed")
def test_a_deletion_that_cannot_be_taken_back_refuses_the_merge(local, agent):
    then = f"user: {{type: command, needs: [tests], run: 'unlink {local.repository}/{PAD}'}}"
    report = run(local, agent(f"touch work; rm {PAD}"), f"! test -e {PAD}", then=then)
    assert (report["error"]["code"], PAD in report["error"]["message"]) == ("stale_evidence", True)


@pytest.mark.slow
@pytest.mark.usefixtures("installed")
def test_a_worktree_with_tests_as_before_lacks_the_hand_edit(local, agent, ledger):
    look = f"{{type: command, run: 'cat {PAD} >> $OUTSIDE/ledger'}}"
    then = f"old: {{type: worktree, needs: [tests], asBefore: [work], copy: ['*'], nodes: {{look: {look}}}}}"
    run(local, agent(f"touch work; echo new > {PAD}"), "true", then=then)
    assert ledger() == ["old"]


@pytest.fixture
def tarballs(local, monkeypatch):
    for name, value in {"cache": local.outside / "npm", "offline": "true"}.items():
        monkeypatch.setenv(f"npm_config_{name}", str(value))
    for name in ("pad", "more"):
        manifest = json.dumps({"name": name, "version": "1.0.0"})
        write_files(local.outside / name, {"package.json": manifest, "index.js": "old\n"})
        with tarfile.open(local.outside / f"{name}.tgz", "w:gz") as archive:
            archive.add(local.outside / name, "package")
    commit(local, {".gitignore": "node_modules\n", "package.json": "{}"})
    shell(local, f"{NPM} install $OUTSIDE/pad.tgz")
    commit(local, {"package.json": (local.repository / "package.json").read_text()})


PATCH = (
    f"mkdir patches; cp {PAD} $OUTSIDE/old; echo new > $OUTSIDE/new; cd $OUTSIDE; "
    f"git diff --no-index old new | sed -E 's,([ab])/(old|new),\\1/{PAD},g' > $OLDPWD/patches/pad.patch; cd -; "
    f"{NPM} pkg set scripts.postinstall='git apply patches/pad.patch'"
)
MORE = f"{NPM} install $OUTSIDE/more.tgz"
POSTINSTALL = f"{NPM} pkg set scripts.postinstall='touch node_modules/pad/made; date +%N > stamp'; {NPM} ci"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "check", "lands"),
    [
        (f"{NPM} ci", f"grep old {PAD}", True),
        (f"{NPM} install $OUTSIDE/more.tgz", "ls node_modules/more/index.js", True),
        (f"{NPM} uninstall pad", f"! ls {PAD}", True),
        (f"{PATCH}; echo new > {PAD}", f"grep new {PAD}", True),
        (f"{PATCH}; {NPM} ci", f"grep new {PAD}", True),
        (f"{PATCH}; echo newer > {PAD}", f"grep newer {PAD}", False),
        (f"{NPM} ci; echo new > {PAD}", f"grep new {PAD}", False),
        (f"{NPM} ci; rm {PAD}", f"! ls {PAD}", False),
        (f"{NPM} pkg set scripts.postinstall='echo new > {PAD}'; {NPM} ci", f"grep new {PAD}", True),
        (f"echo new > {PAD}; {NPM} install $OUTSIDE/more.tgz", f"grep new {PAD}", False),
        (f"{NPM} ci; echo new > {PAD}; {MORE}", f"grep new {PAD}", False),
        (f"{NPM} ci; rm {PAD}; {MORE}", f"! ls {PAD}", False),
        (f"{POSTINSTALL}; echo new > {PAD}", f"grep new {PAD}", False),
        (f"{POSTINSTALL}; {MORE}", "ls node_modules/pad/made node_modules/more/index.js", True),
    ],
    ids=range(14),
)
@pytest.mark.usefixtures("tarballs")
def test_what_npm_installs_lands_and_an_edit_beside_it_does_not(local, agent, script, check, lands):
    report = run(local, agent(f"touch work; {script}"), check)
    assert (local.repository / "work").exists() == lands
    assert lands or PAD in report["error"]["message"]


@pytest.mark.slow
@pytest.mark.usefixtures("tarballs")
def test_your_own_patch_outlasts_the_clean_install_for_a_merge_without_a_commit(local, agent):
    write_files(local.repository, {PAD: "mine\n"})
    run(local, agent(f"touch work; {MORE}"), f"grep mine {PAD} && ls node_modules/more/index.js", merge="")
    assert (local.repository / "work").exists()


@pytest.mark.slow
@pytest.mark.usefixtures("tarballs")
@pytest.mark.parametrize("check", ["true", "ls node_modules/more/index.js"])
def test_packages_that_cannot_be_installed_again_stop_only_a_merge_that_needs_them(local, agent, check):
    report = run(local, agent(f"touch work; {MORE}; rm -r $OUTSIDE/more.tgz $OUTSIDE/npm"), check, merge="")
    assert (local.repository / "work").exists() == (check == "true")
    assert check == "true" or "`npm install` could not" in report["error"]["message"]


@pytest.mark.slow
@pytest.mark.usefixtures("tarballs")
@pytest.mark.parametrize(
    ("change", "lands"),
    [("delete dependencies.pad", False), ("delete dependencies.more", True), ("set a=b", True)],
)
def test_copied_packages_follow_the_manifest_with_nothing_to_fetch_from(local, change, lands):
    shell(local, f"{MORE}; rm -r $OUTSIDE/npm $OUTSIDE/*.tgz")
    commit(local, {PAD: "mine\n", ".graphx/config.toml": f'setup = "cat {PAD}"' * lands})
    edit = f"type: command, run: 'touch work; {NPM} pkg {change}'"
    report = run(local, edit, f"grep mine {PAD}", merge="")
    assert (local.repository / "work").exists() == lands, report["error"]
    assert lands or "went without node_modules/pad" in report["error"]["message"]


@pytest.mark.slow
@pytest.mark.usefixtures("installed")
@pytest.mark.parametrize(
    ("used", "lands"), [("lib", False), ("helper", False), ("pinned", False), ("shared", True)]
)
def test_a_copied_environment_loses_what_only_a_dropped_package_needed(local, used, lands):
    for name, needs in {
        "lib": ["helper", "Shared>=1"],
        "kept": ["shared"],
        "helper": [],
        "shared": [],
        "pinned": [],
    }.items():
        metadata = f"Name: {name}\nVersion: 1.0\n" + "".join(f"Requires-Dist: {each}\n" for each in needs)
        write_files(local.repository, wheel_files(name, "") | {f"{SITE}/{name}-1.dist-info/METADATA": metadata})
    commit(
        local,
        {"requirements.txt": "lib\nkept\npinned==1.0\n", ".graphx/config.toml": f'setup = "ls {SITE}/kept"'},
    )
    report = run(
        local,
        "type: command, run: 'touch work; sed -i -e /lib/d -e s/1/2/ requirements.txt'",
        f"ls {SITE}/{used}",
    )
    assert (local.repository / "work").exists() == lands, report["error"]
    assert lands or f"{used} in .venv" in report["error"]["message"]
    assert (local.repository / LIB).exists()


@pytest.mark.slow
@pytest.mark.usefixtures("tarballs")
def test_a_checkout_that_lacks_a_merged_dependency_is_told_to_install_it(local, agent):
    report = run(local, agent(MORE), "ls node_modules/more")
    assert "install its packages there" in json.dumps(report)
    shell(local, f"{NPM} ci")
    assert local.product.json("resume", report["run"])["outcome"] == "success"


@pytest.mark.slow
@pytest.mark.usefixtures("tarballs")
def test_an_install_script_that_never_ends_does_not_hold_up_the_merge(local, agent, monkeypatch):
    monkeypatch.setattr("graphx.adapters.host.workspace.reinstalls.INSTALL_SECONDS", 3)
    run(local, agent(f"touch work; {MORE}; {NPM} pkg set scripts.postinstall='sleep 900'"), "true", merge="")
    assert (local.repository / "work").exists()


@pytest.mark.slow
@pytest.mark.usefixtures("tarballs")
def test_a_file_that_an_agent_installs_and_then_deletes_refuses_the_merge(local, agent):
    report = run(local, agent(f"touch work; {NPM} ci; rm {PAD}"), f"! ls {PAD}", "[]")
    assert (report["error"]["code"], "node_modules/pad/" in report["error"]["message"]) == (
        "stale_evidence",
        True,
    )


@pytest.mark.parametrize(
    "check", ["git clean -xfdq", pytest.param("rm -r .venv node_modules/*; true", marks=pytest.mark.slow)]
)
@pytest.mark.usefixtures("installed")
def test_hand_patches_that_a_merged_check_destroys_come_back_and_their_folders_are_named(local, check):
    mine = {LIB: "mine\n", UNLISTED: "mine\n", PAD: "mine\n"}
    write_files(local.repository, mine)
    report = run(local, "type: command, run: 'touch work; git add work'", check, "[]")
    folders = [f"{name}/(installed packages, which were not saved)" for name in (".venv", "node_modules")]
    assert list(report["putAside"][0]["files"]) == [*folders, *mine]
    assert local.client.recover(report["run"], "work/tests").files == tuple(mine)
    assert {path: (local.repository / path).read_text() for path in mine} == mine


@pytest.mark.slow
@pytest.mark.usefixtures("tarballs")
@pytest.mark.parametrize(
    "then", ["true", f"{NPM} install $OUTSIDE/more.tgz"], ids=["last", "before an install"]
)
def test_a_hand_patch_comes_back_after_npm_ci(local, then):
    write_files(local.repository, {PAD: "mine\n"})
    first = (local.repository / PAD).with_name("package.json")
    os.utime(first, (first.stat().st_mtime - 1,) * 2)
    shell(local, then)
    commit(local, {"more": ""})
    report = run(local, "type: command, run: 'touch work'", f"{NPM} ci", "[]")
    assert (local.repository / PAD).read_text() == "old\n"
    local.client.recover(report["run"], "work/tests")
    assert (local.repository / PAD).read_text() == "mine\n"


@pytest.mark.usefixtures("installed")
def test_a_merged_check_that_leaves_the_packages_alone_puts_nothing_aside(local):
    write_files(local.repository, {PAD: "mine\n"})
    report = run(local, "type: command, run: 'touch work'", "mkdir -p node_modules/.cache", "[]")
    assert (report["outcome"], list(report["putAside"])) == ("success", [])
