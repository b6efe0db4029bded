"""An ACP agent chooses its session ids, and many count them afresh in each process."""


def test_agents_that_return_the_same_session_id_all_work(local, agent):
    workflow = f"""
    nodes:
      a: {{{agent("echo a")}, sideEffect: none}}
      b: {{{agent("echo b")}, sideEffect: none}}
      done: {{type: terminal, outcome: success, needs: [a, b]}}
    """
    reports = [local.run(workflow), local.run(workflow)]
    assert [each["outcome"] for each in reports] == ["success", "success"]
    assert len({each["nodes"][name]["threadId"] for each in reports for name in "ab"}) == 1
