"""Finding and ending the processes of an attempt.

`stopping` decides which processes are the attempt's, and signals only those. It reads the process table through
`linux`, or elsewhere through `portable`. Both give the records of `table`. `strays` names what may be left.
"""

from graphx.adapters.host.processes.stopping import ATTEMPT_VARIABLE, stop_attempt

__all__ = ["ATTEMPT_VARIABLE", "stop_attempt"]
