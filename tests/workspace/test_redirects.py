import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from graphx.adapters.host.workspace.executor import WorkspaceExecutor
from graphx.adapters.host.workspace.pointing import pointed
from graphx.adapters.host.workspace.redirects import environment
from graphx.adapters.host.workspace.worktrees import CheckoutExecution
from graphx.protocol.errors import GraphXError
from graphx.protocol.tasks import CommandTask
from tests.agents.installing import UV
from tests.support.repository import git, write_files
from tests.workspace.conftest import execute

# Taken before a test moves HOME, so that installers find their configuration and caches.
INSTALLING = dict(os.environ)
PROJECT = {
    ".gitignore": "*.egg-info\nbuild/\n.env\n.venv\n__pycache__\n",
    "src/shop/__init__.py": "",
    "src/shop/price.py": "def main():\n    print('user')\n",
    "src/shop/tax.py": "",
}
PRICE = "python -c 'from shop.price import main; main()'"


def shell(bench, work, command, **inherited):
    inherited = {"PATH": "/usr/bin:/bin", "HOME": os.environ["HOME"]} | {
        k: str(v) for k, v in inherited.items()
    }
    variables = inherited | environment(bench.worktree(work), inherited)
    done = subprocess.run(command, shell=True, cwd=work, env=variables, capture_output=True, text=True)
    return (done.stdout + done.stderr).strip()


def activated(folder):
    return {"VIRTUAL_ENV": folder, "PATH": f"{folder}/bin:/usr/bin:/bin"}


def edit(work, text="agent"):
    write_files(work, {"src/shop/price.py": f"def main():\n    print({text!r})\n"})
    (work / "src/shop/tax.py").unlink(missing_ok=True)


def editable_venv(folder, repo):
    """What an editable install of a src layout leaves, without the time that an installer takes."""
    venv.create(folder, symlinks=True)
    (site,) = folder.glob("lib/*/site-packages")
    write_files(site, {"shop.pth": f"{repo}/src\n", "dependency.py": ""})
    script = f"#!{folder}/bin/python\nimport dependency\nfrom shop.price import main\nmain()\n"
    write_files(folder, {"bin/price": script})
    (folder / "bin/price").chmod(0o755)
    return folder


def refusal(bench, repo, copy=()):
    job = bench.checkout_job(repo, copy)
    failure = execute(WorkspaceExecutor(CheckoutExecution, bench.workspaces), job).failure
    assert (failure.code, os.path.exists(job.task.worktree.root)) == ("points_outside", False)
    return failure.message


@pytest.mark.parametrize(
    ("where", "copy"), [("repo/.venv", []), ("repo/.venv", [".venv"]), ("repo/env", []), ("outside", [])]
)
def test_editable_install_resolves_to_each_worktree_and_to_staging(bench, where, copy):
    repo = bench.repository(PROJECT)
    folder = editable_venv(bench.folder / where, repo)
    work = bench.checkout(repo, copy)
    edit(work)
    assert shell(bench, work, "price", **activated(folder)) == "agent"
    inner, staging = bench.checkout(bench.worktree(work), copy), bench.stage(repo, work)
    edit(inner, "inner")
    edit(staging, "staging")

    for place, expected in ((work, "agent"), (inner, "inner"), (staging, "staging")):
        for command in ("price", "PYTHONPATH=tests price", f"{folder}/bin/price"):
            assert shell(bench, place, command, **activated(folder)) == expected
        assert "No module named 'shop.tax'" in shell(bench, place, f"{folder}/bin/python -c 'import shop.tax'")
    assert subprocess.check_output(folder / "bin/price", text=True) == "user\n"


def test_a_start_file_of_the_environment_still_runs_in_a_worktree(bench):
    repo = bench.repository(PROJECT)
    folder = editable_venv(bench.folder / "outside", repo)
    (site,) = folder.glob("lib/*/site-packages")
    write_files(site, {"early.start": "early:greet\n", "early.py": "def greet(): print('early')\n"})
    work = bench.checkout(repo, [])
    edit(work)
    assert shell(bench, work, "price", **activated(folder)) == "early\nagent"


def test_copied_venv_needs_no_variables_even_where_the_path_has_a_space(bench):
    repo = bench.repository(PROJECT)
    editable_venv(repo / ".venv", repo)
    bench.home = bench.folder / "with space"
    (bench.home / "files").mkdir(parents=True)
    work = bench.checkout(repo, [".venv"])
    edit(work)
    assert subprocess.check_output(work / ".venv/bin/price", env={}, text=True) == "agent\n"
    assert shell(bench, work, ". .venv/bin/activate && command -v python") == f"{work}/.venv/bin/python"


def test_user_site_install_resolves_to_the_worktree_and_its_sitecustomize_still_runs(bench):
    repo = bench.repository(PROJECT)
    python = os.path.realpath(sys.executable)
    site = subprocess.check_output([python, "-m", "site", "--user-site"], text=True).strip()
    write_files(site, {"shop.pth": f"{repo}/src\n"})
    write_files(bench.folder, {"own/sitecustomize.py": "print('own')"})
    work = bench.checkout(repo)
    edit(work)
    command = PRICE.replace("python", python)
    assert shell(bench, work, command, PYTHONPATH=bench.folder / "own") == "own\nagent"
    for place in (work, bench.stage(repo, work)):
        assert shell(bench, place, f"PYTHONPATH=tests {command}", PATH=os.path.dirname(python)) == "agent"

    shutil.rmtree(work / "src")
    assert "No module named 'shop'" in shell(bench, work, command)


def test_variables_that_lead_into_the_checkout_lead_into_the_worktree(bench):
    repo = bench.repository({".gitignore": "/local", "bin/tool": "#!/bin/sh\necho user\n", "lib/a": ""})
    write_files(repo, {"local/config": "", "node_modules/.bin/jest": ""})
    (bench.folder / "alias").symlink_to(repo)
    (bench.folder / "linked").mkdir()
    (bench.folder / "linked/tool").symlink_to(repo / "bin/tool")
    work = bench.checkout(repo)
    shutil.rmtree(work / "lib")
    inherited = {
        "PATH": f"{bench.folder}/alias/bin:{repo}/node_modules/.bin:{repo}-other/bin:.",
        "NODE_PATH": f"{repo}/lib",
        "CFLAGS": f"-O2 -I{repo}/lib",
        "KUBECONFIG": f"{repo}/local/config",
        "PWD": str(repo),
        "GIT_INDEX_FILE": f"{repo}/.git/index.lock",
    }
    assert environment(bench.worktree(work), inherited) == {
        "PATH": f"{work}/bin:{work}/node_modules/.bin:{repo}/node_modules/.bin:{repo}-other/bin:.",
        "NODE_PATH": f"{work}/lib",
        "CFLAGS": f"-O2 -I{work}/lib",
        "GIT_INDEX_FILE": f"{work}/.git/index",
    }
    assert environment(bench.place(repo), inherited) == {}

    write_files(work, {"bin/tool": "#!/bin/sh\necho agent\n"})
    (work / "bin/tool").chmod(0o755)
    assert shell(bench, work, "tool", PATH=bench.folder / "linked") == "agent"


def test_copied_links_and_settings_lead_into_the_worktree(bench):
    repo = bench.repository({".gitignore": ".env\n", "packages/ui/index.js": ""})
    write_files(repo, {".env": f"UI={repo}/packages/ui\nOTHER={repo}-2/packages\n", "node_modules/x": ""})
    write_files(bench.folder, {"shared/index.js": ""})
    links = {"absolute": repo / "packages/ui", "relative": "../packages/ui", "out": "../../shared"}
    for name, target in links.items():
        (repo / "node_modules" / name).symlink_to(target)

    work = bench.checkout(repo, ["node_modules", ".env"])

    for place in (work, bench.stage(repo, work)):
        found = [(place / "node_modules" / name).resolve() for name in links]
        assert found == [place / "packages/ui", place / "packages/ui", bench.folder / "shared"]
        assert (place / ".env").read_text() == f"UI={place}/packages/ui\nOTHER={repo}-2/packages\n"
        assert (place / ".env").stat().st_mtime_ns == (repo / ".env").stat().st_mtime_ns


def test_search_path_into_a_build_that_is_not_copied_is_refused_with_its_fix(bench, monkeypatch):
    repo = bench.repository(PROJECT)
    write_files(repo, {"build/bin/shop": ""})
    monkeypatch.setenv("PATH", f"{repo}/build/bin:{os.environ['PATH']}")
    assert "add `./build/bin` to the worktree's `copy`, or take it out of PATH" in refusal(bench, repo)
    assert (bench.checkout(repo, ["./build/bin"]) / "build/bin/shop").exists()


def test_links_and_build_directories_that_cannot_be_repointed_are_refused(bench):
    repo = bench.repository(PROJECT)
    write_files(repo, {"build/meson-private/coredata.dat": f"\0{repo}/build\0"})
    assert "meson setup" in refusal(bench, repo, ["build"])
    assert not (bench.checkout(repo, ["*"]) / "build").exists()

    (repo / ".env").symlink_to(repo / "build/meson-private")
    assert f"the link {repo}/.env" in refusal(bench, repo, [".env"])

    (repo / "shop").symlink_to(repo / "src/shop")
    assert "the link shop" in refusal(bench, repo)


BACKENDS = {
    "setuptools": ("setuptools", "setuptools.build_meta", ""),
    "setuptools finder": (
        "setuptools",
        "setuptools.build_meta",
        '[tool.setuptools]\npackages = ["shop"]\npy-modules = ["alone"]\npackage-dir = {shop = "src/shop"}',
    ),
    "hatch": ("hatchling", "hatchling.build", ""),
    "hatch finder": ("hatchling", "hatchling.build", "[tool.hatch.build]\ndev-mode-exact = true"),
    "flit": ("flit_core", "flit_core.buildapi", ""),
    "poetry": ("poetry-core", "poetry.core.masonry.api", ""),
    "uv": ("uv_build", "uv_build", ""),
}


@pytest.mark.slow
@pytest.mark.parametrize("backend", BACKENDS)
def test_real_editable_installs_resolve_to_the_worktree_with_and_without_a_copy(bench, backend):
    requirement, module, more = BACKENDS[backend]
    metadata = (
        f'[build-system]\nrequires = ["{requirement}"]\nbuild-backend = "{module}"\n[project]\nname = "shop"\n'
        f'version = "1"\ndescription = "A shop"\nscripts = {{price = "shop.price:main"}}\n{more}\n'
    )
    repo = bench.repository(PROJECT | {"pyproject.toml": metadata, "alone.py": ""})
    folder = repo / ".venv"
    if backend == "setuptools":
        venv.create(folder, symlinks=True, with_pip=True)
        install = [folder / "bin/pip", "install", "--disable-pip-version-check"]
    else:
        subprocess.run([UV, "venv", "--python", sys.executable, folder], env=INSTALLING, check=True)
        install = [UV, "pip", "install", "--python", folder]
    subprocess.run([*install, "editables", "--editable", repo], env=INSTALLING, check=True)
    assert subprocess.check_output(folder / "bin/price", text=True) == "user\n"

    for copy in ([], [".venv"]):
        work = bench.checkout(repo, copy)
        edit(work)
        (work / "alone.py").unlink()
        for command in ("price", PRICE, "PYTHONPATH=. price", f"{folder}/bin/price"):
            assert shell(bench, work, command, **activated(folder)) == "agent"
        isolated = CommandTask(f"env -i {folder}/{PRICE.replace('python', 'bin/python -I')}")
        assert shell(bench, work, pointed(bench.worktree(work), isolated, str(work), "tests").run) == "agent"
        write_files(work, {"check.sh": isolated.run})
        with pytest.raises(GraphXError, match="the editable install in"):
            pointed(bench.worktree(work), CommandTask("sh check.sh"), str(work), "tests")
        for python in ("python -I", folder / "bin/python"):
            for name in ("shop.tax", "alone"):
                found = shell(bench, work, f"{python} -c 'import {name}'", **activated(folder))
                assert f"No module named '{name}'" in found
        if backend == "setuptools":
            variables = INSTALLING | {name: str(value) for name, value in activated(folder).items()}
            assert "Successfully installed" in shell(bench, work, "pip install -e .", **variables)
            assert shell(bench, work, "price", **activated(folder)) == "agent"
    assert subprocess.check_output(folder / "bin/price", text=True) == "user\n"
    assert git(repo, "status", "--short") == ""


@pytest.mark.slow
def test_copied_cmake_build_builds_the_worktree_and_leaves_the_users_alone(bench):
    lists = "cmake_minimum_required(VERSION 3.13)\nproject(p NONE)\n"
    lists += "add_custom_target(all_of_it ALL cp ${CMAKE_SOURCE_DIR}/input ${CMAKE_BINARY_DIR}/output)\n"
    repo = bench.repository({".gitignore": "build\n", "CMakeLists.txt": lists, "input": "user"})
    subprocess.run("cmake -B build && cmake --build build", shell=True, cwd=repo, check=True)
    work = bench.checkout(repo, ["build"])
    write_files(work, {"input": "agent"})
    shell(bench, work, "cmake --build build", PATH=os.environ["PATH"])
    assert [Path(root, "build/output").read_text() for root in (repo, work)] == ["user", "agent"]
