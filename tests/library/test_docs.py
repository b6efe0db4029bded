"""Every Python example in the docs of the library and of functions."""

import re
import runpy
import textwrap
from pathlib import Path

import pytest

import graphx
from tests.library.flows import one_function
from tests.support.scripted_model import ScriptedModel


def blocks(page, language):
    text = (Path(__file__).parents[2] / "docs" / page).read_text()
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", text)


EXAMPLES = blocks("library.md", "python")


@pytest.mark.parametrize("number", range(len(EXAMPLES)))
def test_a_library_example_runs_as_a_script_and_its_assertions_hold(product, number):
    Path("greet.yaml").write_text(blocks("library.md", "yaml")[0])
    Path("example.py").write_text(EXAMPLES[number])
    runpy.run_path("example.py", run_name="__main__")
    assert "assert " in EXAMPLES[number] and len(product.sql("SELECT * FROM v_runs")) == 1


def test_the_function_examples_run_as_nodes(product):
    count, fetch = blocks("functions.md", "python")
    (product.outside / "steps.py").write_text(count)
    (product.outside / "web.py").write_text(fetch)
    node = textwrap.indent(blocks("functions.md", "yaml")[0], "  ")
    counting = product.workflow(f"nodes:\n{node}  done: {{type: terminal, outcome: success, needs: [count]}}")
    assert graphx.run(counting).nodes["count"].value == {"lines": 1}

    with ScriptedModel() as server:
        call = f"{product.outside}/web.py:fetch"
        report = graphx.run(one_function(call, with_={"url": server.url}, output={"status": int}))
    assert report.nodes["only"].value == {"status": 404}
