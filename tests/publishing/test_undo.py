"""An undo of a run that pushed, or tried to."""

from graphx.protocol.branches import PULL_REQUEST, PUSH
from tests.branches.scenes import files_on, install_hook
from tests.publishing.scenes import publish, rerun
from tests.support.repository import git


def test_the_push_and_the_pull_request_stay_and_are_listed(local, github):
    report = publish(local)
    undone = local.client.undo(report["run"])
    assert undone.external == (PUSH, PULL_REQUEST)
    assert report["branch"]["url"] in undone.notes[0]
    assert "new.txt" not in files_on(local.repository)
    assert git(github.bare, "rev-parse", "topic").strip() == report["branch"]["commit"]


def test_a_rerun_lands_undone_work_again_before_it_pushes(local, github):
    install_hook(local.repository, "pre-push", '[ -e "$OUTSIDE/yes" ]')
    report = publish(local)
    shown = local.product.cli("status", report["run"]).stdout
    assert "Make any fix in" in shown and "git switch" not in shown
    assert local.client.undo(report["run"]).branch
    (local.outside / "yes").touch()
    assert rerun(local, report)["outcome"] == "success"
    assert "new.txt" in files_on(local.repository)
    assert git(github.bare, "rev-parse", "topic") == git(local.repository, "rev-parse", "topic")
