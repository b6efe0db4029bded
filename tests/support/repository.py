"""Scratch git repositories."""

import os
import subprocess
from pathlib import Path

GIT_IDENTITY = {
    "GIT_AUTHOR_NAME": "GraphX tests",
    "GIT_AUTHOR_EMAIL": "tests@graphx.invalid",
    "GIT_COMMITTER_NAME": "GraphX tests",
    "GIT_COMMITTER_EMAIL": "tests@graphx.invalid",
    "GIT_CONFIG_GLOBAL": os.devnull,
}


def git(directory, *arguments):
    environment = {"PATH": os.environ["PATH"], **GIT_IDENTITY}
    done = subprocess.run(["git", *arguments], cwd=directory, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def write_files(directory, files):
    for name, content in files.items():
        path = Path(directory, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def make_repository(directory, files=None):
    """A repository on branch `main` with one commit of `files`."""
    directory.mkdir(parents=True, exist_ok=True)
    write_files(directory, files or {"README.md": "scratch\n"})
    git(directory, "init", "--quiet", "--initial-branch=main")
    git(directory, "add", "--all")
    git(directory, "commit", "--quiet", "--message=Start")
    return directory.resolve()
