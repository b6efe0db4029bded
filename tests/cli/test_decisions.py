"""A decision counts only for what was shown."""

import shlex
import subprocess

from tests.cli.workflows import APPROVAL, EXTERNAL, starts


def pasted(report, line=0):
    return report["attention"][0]["commands"][line]


def test_a_yes_to_files_that_have_changed_is_asked_again_and_the_old_line_is_refused(product, local, graphx):
    first = local.run(APPROVAL)
    run, old = first["run"], shlex.split(pasted(first).replace("<value>", "2"))[1:]
    (local.repository / "new.txt").write_text("other\n")

    again = graphx(*old)

    assert "ship is asked again" in again.err and "The files have changed" in again.out
    assert graphx(*old, "--json", code=2)["error"]["code"] == "outdated"
    assert graphx("reject", *old[1:], "--json", code=2)["error"]["code"] == "outdated"
    assert graphx(*shlex.split(pasted(local.report(run)))[1:], "--json")["nodes"]["ship"]["passed"]
    product.wait_for_run(run, "succeeded")
    assert local.report(run)["output"] == {"count": 2}


def test_an_approve_line_names_the_fields_and_answers_nothing_until_they_are_filled_in(local):
    fields = "count: integer, to: {enum: [beta, stable]}, loud: {type: boolean, default: false}"
    line = pasted(local.run(APPROVAL.replace("count: integer", fields)))
    assert line.endswith(" -i count=<value> -i to=<beta|stable>")

    shell = subprocess.run(["sh", "-c", f"graphx() {{ echo ran; }}\n{line}"], capture_output=True, text=True)

    assert (shell.returncode, shell.stdout) == (2, "")
    assert not (local.repository / "-i").exists()


def test_a_repeated_retry_of_an_external_node_runs_nothing_and_says_how_to_go_on(product, local, graphx):
    first = local.run(EXTERNAL)
    run, retry = first["run"], ("resolve", first["run"], "deploy", "retry")
    graphx(*retry)
    second = local.follow(run)["attention"][0]["attempt"]

    for repeat in (retry, (*retry, "--attempt", first["attention"][0]["attempt"])):
        advice = graphx(*repeat).err
        assert advice.startswith("Nothing was done") and advice.endswith(f"retry --attempt {second}\n")
    assert graphx(*retry, "--attempt", "other", "--json", code=2)["error"]["code"] == "outdated"
    assert local.follow(run)["status"] == "ambiguous" and starts(product) == 2

    graphx(*shlex.split(advice.partition("run: graphx")[2]))
    assert local.follow(run)["status"] == "ambiguous" and starts(product) == 3
