"""A project with a bug, and the SCRIPTED agents that take its issue through the example."""

from pathlib import Path

from tests.support.repository import git, write_files
from tests.support.scripted_model import steps

EXAMPLES = Path(__file__).parents[2] / "examples"
SUMMARY = "The greeting is spelled right."
APPROVED = {"approved": True, "summary": SUMMARY, "findings": []}
PROJECT = {"greeting.txt": "helo\n", ".graphx/config.toml": 'test = "grep -qx hello greeting.txt"\n'}


def commit(repository, files):
    write_files(repository, files)
    git(repository, "add", "--all")
    git(repository, "commit", "--quiet", "--message", "Set the scene")


def resolving(request):
    """The fix is right only once the prompt tells of the failed tests."""
    if request.prompt.startswith("Is this issue"):
        return {"verdict": "accept", "notes": "Mend greeting.txt."}
    if request.prompt.startswith("Review"):
        return APPROVED
    word = "hello" if "The tests failed" in request.prompt else "hullo"
    return steps(f"echo {word} > greeting.txt")(request)
