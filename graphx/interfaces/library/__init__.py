"""The Python library.

`workflows` loads a workflow, and `builder` makes one from Python calls, which `translation` turns into what a
file would say. `runs` has the functions that start and decide on runs. Each calls the `Client` through a
`RunHandle`, which hosts the run on other threads and hands its events to the caller.
"""
