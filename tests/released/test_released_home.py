"""The home that 0.1.0 recorded opens whole, and each of its runs finishes without repeating an edit."""

import pytest

from tests.released.home import HERE, product_with_codex, read_view, unpack, workspace
from tests.support.repository import git

pytestmark = pytest.mark.slow


class Home:
    def __init__(self, product, model, seen):
        self.product, self.model, self.seen, self.runs = product, model, seen, seen["runs"]
        # The first command migrates the store. The views are read before any test lets a run go on.
        self.listed = {each["run"]: each["status"] for each in product.json("runs")}
        self.views = {view: read_view(product, view, columns) for view, (columns, _) in seen["views"].items()}
        self.shown = [[*asked, product.cli(*asked).stdout] for *asked, _ in seen["shown"]]

    def finish(self, name, *decision):
        """Give the decision, if there is one, and follow the run to its success."""
        run = self.runs[name]
        if decision:
            self.product.cli(decision[0], run, *decision[1:])
        report = self.product.json("resume", run)
        assert report["outcome"] == "success"
        assert self.product.sql("SELECT path FROM v_leases WHERE run = ?", run) == []
        return report

    def notes(self, name):
        return (workspace(self.product, name) / "notes.txt").read_text()

    def edits(self, name):
        return (self.product.outside / "edits").read_text().split().count(name)

    def assert_committed(self, name):
        repository = workspace(self.product, name)
        assert git(repository, "log", "--format=%s") == "Add notes\nStart\n"
        assert git(repository, "show", "HEAD:notes.txt") == self.notes(name) == "edit\n"
        assert git(repository, "status", "--porcelain") == ""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    with product_with_codex(tmp_path_factory.mktemp("released")) as (product, model, codex):
        yield Home(product, model, unpack(product, codex, HERE / "home-0.1.0.tar.gz"))


def test_every_run_is_listed_with_its_status(home):
    assert {name: home.listed[run] for name, run in home.runs.items()} == {
        "merged": "succeeded",
        "failed": "failed",
        "kept": "failed",
        "ambiguous": "ambiguous",
        **dict.fromkeys(("waiting", "unmerged", "thread", "rerun"), "waiting"),
        **dict.fromkeys(("answered", "resolved", "uncollected-command", "uncollected-agent"), "running"),
    }


def test_every_row_of_each_view_reads_as_it_did(home):
    for view, (_, rows) in home.seen["views"].items():
        assert rows, view
        assert home.views[view] == sorted(rows, key=repr), view


def test_logs_and_diffs_read_as_they_did(home):
    assert all(text for *_, text in home.shown)
    assert home.shown == home.seen["shown"]


def test_a_finished_merge_keeps_its_output_and_its_one_commit(home):
    assert home.finish("merged")["output"] == {"files": ["notes.txt"]}
    home.assert_committed("merged")


def test_an_approval_inside_a_machine_is_answered(home):
    assert home.finish("waiting", "approve", "m[2]/ask")["output"] == {"n": 2, "said": "é"}
    assert (home.product.outside / "ledger").read_text() == "checked\n"


def test_an_ambiguous_edit_is_restored_and_made_again(home):
    (home.product.outside / "go").touch()
    home.finish("ambiguous", "resolve", "edit", "restore")
    assert home.notes("ambiguous") == "first\nsecond\n"


def test_an_open_rerun_finishes_with_the_edit_that_it_kept(home):
    home.finish("rerun", "approve", "ask")
    assert (home.notes("failed"), home.edits("failed")) == ("edit\n", 1)


def test_the_worktree_of_a_waiting_run_is_merged_and_removed(home):
    home.finish("unmerged", "approve", "ask")
    home.assert_committed("unmerged")
    assert home.edits("unmerged") == 1
    assert len(git(workspace(home.product, "unmerged"), "worktree", "list").splitlines()) == 1


def test_the_kept_worktree_of_a_failed_run_is_merged_by_a_rerun(home):
    (home.product.outside / "ready").touch()
    assert home.product.json("rerun", home.runs["kept"])["outcome"] == "success"
    home.assert_committed("kept")
    assert home.edits("kept") == 1


def test_an_answer_that_no_host_saw_is_carried_out(home):
    home.finish("answered")
    assert (home.notes("answered"), home.edits("answered")) == ("edit\nshipped\n", 1)


def test_a_resolution_that_no_host_saw_is_carried_out(home):
    home.finish("resolved")
    assert (home.notes("resolved"), home.edits("resolved")) == ("edit\n", 1)


def test_a_later_agent_continues_the_recorded_thread(home):
    asked = len(home.model.requests)
    assert home.finish("thread", "approve", "ask")["output"] == {"said": "edited"}
    first = home.model.requests[asked]
    assert first.prompts == ["Plan the notes.", "Write the notes."]
    assert "One line will do." in [message.text for message in first.messages]
    assert home.notes("thread") == "edit\n"


@pytest.mark.parametrize("name", ["uncollected-command", "uncollected-agent"])
def test_a_result_that_no_host_collected_is_collected_and_not_made_again(home, name):
    asked = len(home.model.requests)
    assert home.finish(name)["output"] == {"said": "edited"}
    attempts = home.product.sql("SELECT number, status FROM v_attempts WHERE run = ?", home.runs[name])
    assert (attempts, home.notes(name), len(home.model.requests)) == ([(1, "succeeded")], "edit\n", asked)


def test_a_run_that_it_stored_can_be_undone_and_redone(home):
    run, repository = home.runs["merged"], workspace(home.product, "merged")
    assert home.product.json("undo", run)["commits"] == git(repository, "rev-parse", "HEAD").split()
    assert git(repository, "diff", "HEAD^") == "" != git(repository, "status", "--porcelain")
    home.product.cli("undo", run, "--redo")
    home.assert_committed("merged")
