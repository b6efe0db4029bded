"""The promise, tried on random workflows: at a guarded step, its checks have passed on exactly those files, and
whoever approved saw everything but the run's own later edits.

A seed draws a workflow (`workflows.py`), and a person runs it on the real product, answers it, edits files
beside it and reruns it (`person.py`). The nodes and the person write what they saw and did to a ledger outside
the workspace (`actor.py`). The judge reads only that ledger and the workflow (`judge.py`).

    PROMISE_SEEDS=500 .venv/bin/pytest tests/promise    # more seeds
    .venv/bin/python -m tests.promise 17                # one seed's workflow, ledger and complaints
"""
