"""What must not leave the machine with a branch."""

import os

import pytest

from graphx.adapters.host.publishing.leaks import find_leak
from graphx.adapters.host.workspace.repository import repository_at
from tests.branches.scenes import checked, subjects
from tests.publishing.scenes import publish, refs
from tests.support.repository import git

SECRET = "hunter2-hunter2"


@pytest.mark.parametrize(("name", "head"), [("KEY", "secrets: [KEY]\n"), ("GITHUB_TOKEN", "")])
def test_a_branch_that_holds_a_secret_is_not_pushed(local, github, name, head):
    os.environ[name] = SECRET
    report = publish(local, head + checked(f"echo ${name} > new.txt"))
    assert (refs(github.bare), github.pulls()) == (["refs/heads/main"], [])
    assert report["error"]["code"] == "secret_in_work" and SECRET not in str(report)
    assert all(each in report["error"]["message"] for each in (name, report["branch"]["commit"][:12]))


@pytest.mark.parametrize(
    ("published", "message", "content", "leaks"),
    [
        (b"", f"Rotate {SECRET}", b"a", True),
        (b"", "Add", b"\0\xff" + SECRET.encode() + b"\0", True),
        (b"", "Add", SECRET.encode("utf-16"), True),
        (b"", "Add", SECRET.encode().hex().encode(), True),
        (b"", "Add", b"KEY=hunt...", False),
        (SECRET.encode(), "Add", f"{SECRET} again".encode(), False),
    ],
)
def test_a_secret_is_found_in_an_earlier_commit_unless_the_remote_has_it(
    local, published, message, content, leaks
):
    commits = []
    for subject, data in (("Base", published), (message, content), ("Remove", b"gone")):
        (local.repository / "file").write_bytes(data)
        git(local.repository, "add", "file")
        git(local.repository, "commit", "--quiet", "--message", subject)
        commits.append(git(local.repository, "rev-parse", "HEAD").strip())
    found = find_leak(repository_at(os.fsencode(local.repository)), {"KEY": SECRET}, commits[2], commits[:1])
    assert found.endswith(f"{commits[1][:12]} holds the value of KEY") if leaks else found is None


def test_a_local_path_stays_out_of_the_commit_and_the_name_and_a_route_stays_in(local, github):
    routes = "/home to /media/up, ~/.config/a.toml"
    report = publish(local, name=None, inputs={"task": f"In {os.path.expanduser('~')}/acme/x.py map {routes}"})
    (pull,), name = github.pulls(), report["branch"]["name"]
    assert [pull["title"]] == subjects(github.bare, name) == [f"In …/x.py map {routes}"]
    assert name.startswith("graphx/in-x-py-map-home") and routes in pull["body"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edit", "storage"),
    [
        ("echo $KEY | gzip > a.gz", None),
        ("echo $KEY > a.bin", None),
        ("echo $KEY | gzip > a.bin", "elsewhere"),
    ],
)
def test_a_secret_in_an_archive_or_in_git_lfs_is_not_pushed(local, github, edit, storage):
    os.environ["KEY"] = SECRET
    git(local.repository, "lfs", "install", "--local")
    git(local.repository, "config", "lfs.url", f"file://{github.bare}")
    if storage:
        git(local.repository, "config", "lfs.storage", str(local.outside / storage))
    edit = f"echo '*.bin filter=lfs -text' > .gitattributes; {edit}"
    report = publish(local, "secrets: [KEY]\n" + checked(edit))
    assert (refs(github.bare), list(github.bare.glob("lfs/objects/*/*/*"))) == (["refs/heads/main"], [])
    assert report["error"]["code"] == "secret_in_work"
    assert all(each in report["error"]["message"] for each in ("KEY", edit.split()[-1]))
