"""Finding and ending the processes of an attempt."""

from graphx.adapters.host.processes.stopping import ATTEMPT_VARIABLE, stop_attempt

__all__ = ["ATTEMPT_VARIABLE", "stop_attempt"]
