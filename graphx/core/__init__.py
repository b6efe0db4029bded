"""All that GraphX decides. It has no I/O, clock or randomness, so the same input always gives the same answer.

`compiler` turns the data of a workflow file into the IR of `ir.py`, and `engine` runs that IR. Both ask `kinds`
what a kind of node is, and `expressions` what a template means. `fields.py` and `schemas` check the values that
users declare, and `keys.py` the values of GraphX's own keys. `wording.py` and `suggest.py` help with messages.
"""
