"""What GraphX does with runs, written against ports. It imports no adapter.

Interfaces call the verbs of `client`. Every change to a run goes through the `committer`, which runs the engine
and saves the result to the `store`. A run's `host` is the one process that carries out the engine's orders.
`services` holds the ports. `describing` and `testing` work on a workflow alone, and need no store.
"""
