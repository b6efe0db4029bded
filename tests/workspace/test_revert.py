import pytest

from graphx.adapters.host.workspace.files import Files
from tests.support.repository import write_files
from tests.workspace.conftest import on_disk

LINES = "1\n2\n3\n4\n5\n6\n7\n"


def texts(root):
    return {path: content.decode() for path, (_, content) in on_disk(root).items()}


@pytest.fixture
def edited(bench):
    """An attempt's edit, with someone else's on top. Gives the repository and a call that reverts the first."""
    repo = bench.repository({"shared": LINES, "clash": "1\n", "other": "1\n", "dir/gone": "1\n"})
    before = bench.measure(repo)
    write_files(repo, {"shared": LINES.replace("1", "agent"), "clash": "agent\n", "new/file": "agent\n"})
    (repo / "dir/gone").unlink()
    after = bench.measure(repo).tree
    write_files(repo, {"shared": LINES.replace("1", "agent") + "mine\n", "clash": "mine\n"})
    write_files(repo, {"other": "mine\n", "new/notes": "mine\n"})
    return repo, lambda: bench.reopen().revert(bench.place(repo), before, after)


REVERTED = {
    "shared": LINES + "mine\n",
    "clash": "1\n",
    "other": "mine\n",
    "dir/gone": "1\n",
    "new/notes": "mine\n",
}


def test_revert_keeps_later_edits_and_saves_those_that_clash_however_often_it_runs(bench, edited):
    repo, revert = edited
    everything = bench.measure(repo)

    for _ in range(3):
        assert revert() == everything
        assert texts(repo) == REVERTED


def test_revert_that_was_cut_short_is_finished_and_still_has_what_it_put_aside(bench, edited, monkeypatch):
    repo, revert = edited
    everything, replace = bench.measure(repo), Files._replace

    def replace_one(*arguments):
        replace(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Files, "_replace", replace_one)
        revert()
    assert texts(repo)["clash"] == "1\n"

    assert revert() == everything
    assert texts(repo) == REVERTED


def test_same_edit_made_again_is_reverted_again(bench):
    repo = bench.repository({"a": "1"})
    before = bench.measure(repo)
    for _ in range(2):
        write_files(repo, {"a": "2", "b": "2"})
        after = bench.measure(repo)
        assert bench.workspaces.revert(bench.place(repo), before, after.tree) == after
        assert bench.measure(repo) == before
