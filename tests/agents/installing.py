"""Installing GraphX as a user does, and running it where the checkout is out of reach."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.agents import leap_year
from tests.support.repository import git, make_repository

CHECKOUT = Path(__file__).parents[2]
UV = CHECKOUT / ".tools" / "bin" / "uv"


def uv(*arguments, **variables):
    environment = os.environ | {"UV_PYTHON_DOWNLOADS": "never", **variables}
    done = subprocess.run([UV, *arguments], cwd="/", env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def wheel(folder):
    uv("build", "--wheel", "--python", sys.executable, "--out-dir", folder / "dist", CHECKOUT)
    return str(next((folder / "dist").glob("*.whl")))


def git_url(folder):
    """Of a repository with the checkout's present files, so that uncommitted work is tested too."""
    source = folder / "source.git"
    git(folder, "init", "--quiet", "--bare", source)
    for command in (["add", "--all"], ["commit", "--quiet", "--message=Snapshot"]):
        git(CHECKOUT, f"--git-dir={source}", "--work-tree=.", *command)
    return f"git+{source.as_uri()}"


def install(folder, python, *requirements):
    """The lock file only pins versions, so a dependency that is not declared is missing."""
    uv("venv", "--allow-existing", "--python", python, folder / "venv")
    options = ("--reinstall-package", "graphx-executor", "--constraints", CHECKOUT / "requirements.lock")
    uv("pip", "install", "--python", folder / "venv", *options, *requirements)
    return folder / "venv" / "bin"


def make_project(folder, more_files=None):
    return make_repository(
        folder, leap_year.FILES | {"fix-issue.yaml": leap_year.WORKFLOW.read_text()} | (more_files or {})
    )


def environment_of(codex, *programs):
    """Codex's environment with `programs` in place of the checkout's."""
    system = (Path(shutil.which("git")).parent, "/usr/bin", "/bin")
    return codex.environment | {"PATH": os.pathsep.join(map(str, (*programs, *system)))}


def graphx(*arguments, **options):
    done = subprocess.run(["graphx", *arguments, "--json"], input="", capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)
