"""What a command can be given, what it can print, and what it may ask of GraphX."""

import hashlib
import json
import resource
import shutil

import pytest

from tests.recovery.scenes import one_node
from tests.support.repository import make_repository

GIGABYTE = 1 << 30


def test_500_kb_reach_a_command_through_stdin_and_are_refused_clearly_elsewhere(product):
    value = "é'\"$(x) {{ y }}\n" * 30_000
    (product.outside / "inputs.json").write_text(json.dumps({"big": value}))
    # Each of the two systems has its own limit, and three copies are past both.
    text = """
    inputs: {big: string}
    nodes:
      stdin: {type: command, run: [cat], stdin: "{{ inputs.big }}"}
      argv: {type: command, onFailure: continue, run: [echo, "{{ inputs.big ~ inputs.big ~ inputs.big }}"]}
      env:
        type: command
        onFailure: continue
        run: "true"
        env: {BIG: "{{ inputs.big ~ inputs.big ~ inputs.big }}"}
      done: {type: terminal, outcome: success, needs: [stdin], always: [argv, env]}
    """
    nodes = product.run(text, "--inputs", product.outside / "inputs.json")["nodes"]
    assert _digest(nodes["stdin"]["value"]["stdout"]) == _digest(value)
    for name, place in (("argv", "item 2 of `run`"), ("env", "`env.BIG`")):
        error = nodes[name]["error"]
        assert error["code"] == "cannot_start" and place in error["message"] and "stdin" in error["message"]


def _digest(text):
    """Spares pytest the comparison of two long texts."""
    return hashlib.sha256(text.encode()).hexdigest()


@pytest.mark.slow
def test_a_gigabyte_and_bytes_that_are_not_text_need_no_memory_and_are_never_cut_silently(product):
    text = f"""
    nodes:
      flood: {{type: command, onFailure: continue, run: [head, -c, "{GIGABYTE}", /dev/zero]}}
      binary: {{type: command, onFailure: continue, run: [printf, 'a\\377b']}}
      check: {{type: verifier, run: [printf, 'a\\377b'], always: [flood, binary]}}
      read: {{type: command, run: [echo, "{{{{ flood.stdout }}}}", "{{{{ binary.stdout }}}}"]}}
      done: {{type: terminal, outcome: success, needs: [check]}}
    """
    cap = (GIGABYTE // 4,) * 2
    report = product.run(text, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, cap))
    nodes, files = report["nodes"], product.home / "runs" / report["run"]
    sizes = [each.stat().st_size for each in files.glob("*.log")]
    shutil.rmtree(files)
    assert sorted(sizes) == [3, 3, GIGABYTE]
    for name, cause in (("flood", "larger than the limit"), ("binary", "not UTF-8")):
        assert (nodes[name]["value"], nodes[name]["error"]["code"]) == (None, "invalid_output")
        assert cause in nodes[name]["error"]["message"]
    assert nodes["check"]["value"]["log"] == "a\N{REPLACEMENT CHARACTER}b"


def test_an_attempt_may_read_and_start_elsewhere_but_not_decide_or_start_on_its_own_workspace(product):
    elsewhere = make_repository(product.folder / "elsewhere")
    inner = product.workflow(one_node("true"), "inner.yaml")
    calls = ["cancel $run", "approve $run ask", f"run {inner}", "status $run", f"run {inner} -C {elsewhere}"]
    script = "; ".join(
        ["run=${GRAPHX_ATTEMPT%-*}"]
        + [f"graphx {call} --json > $OUTSIDE/{number}.json" for number, call in enumerate(calls)]
    )
    text = f"""
    nodes:
      ask: {{type: approval}}
      wayward: {{type: command, run: '{script}'}}
      done: {{type: terminal, outcome: success, needs: [ask, wayward]}}
    """
    report = product.run(text, code=4)
    *refusals, status, started = (json.loads((product.outside / f"{n}.json").read_text()) for n in range(5))
    assert [each["error"]["code"] for each in refusals] == ["forbidden"] * 3
    assert (status["run"], status["nodes"]["ask"]["status"]) == (report["run"], "waiting")
    assert (started["outcome"], started["workspace"]) == ("success", str(elsewhere))
    assert (report["status"], report["nodes"]["ask"]["status"]) == ("waiting", "waiting")
    assert product.sql("SELECT count(*) FROM v_runs") == [(2,)]
