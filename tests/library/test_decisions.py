"""A program's decision counts only for what it was shown."""

import graphx
from tests.cli.workflows import APPROVAL, EXTERNAL, starts
from tests.library.test_runs import refusal


def test_an_answer_is_refused_for_another_tree(product):
    first = graphx.run(product.workflow(APPROVAL))
    (product.repository / "new.txt").write_text("other\n")
    again = graphx.approve(first, "ship", fields={"count": 2}, tree=first.attention[0].tree)

    for answer in (graphx.approve, graphx.reject):
        assert refusal(answer, first, "ship", tree=first.attention[0].tree).code == "outdated"
    assert refusal(graphx.approve, first, "ship", tree=again.attention[0]).code == "invalid_input"
    assert graphx.approve(again, "ship", tree=again.attention[0].tree).output == {"count": 2}


def test_a_repeated_retry_of_an_external_node_runs_nothing_and_warns(product, caplog):
    second = graphx.resolve(graphx.run(product.workflow(EXTERNAL)), "deploy", "retry")
    attempt = second.attention[0].attempt

    assert graphx.resolve(second, "deploy", "retry").attention == second.attention

    assert starts(product) == 2 and f'pass attempt="{attempt}"' in caplog.text
    graphx.resolve(second, "deploy", "retry", attempt=attempt)
    assert starts(product) == 3
