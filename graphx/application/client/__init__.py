"""`Client`: all that the command line, MCP, the page and the library can do with runs.

An interface parses its input, calls a verb and shows the result. Verbs take and return records of
`graphx.protocol`, and compiled workflows. None hands out a row of the store or a part of the engine.

Each verb is one method, written in the file of its subject:

    starting      start
    rerunning     rerun, plan_rerun
    following     detach, follow, host, aid, interrupt
    deciding      decide and carry_out, for an Answer, a Resolve, a Resume or a Cancel
    controlling   await_work, bind, submit
    reporting     find, report, attention, evidence, decisions, recent_runs
    searching     search_runs, facets, needy_runs
    inspecting    node, attempts, results, log, follow_log
    comparing     diff, changes, changed_files
    browsing      artifacts, artifact
    attesting     receipt, signed_receipt, keep_receipt, push_receipt, verify
    upkeep        recover, undo, gc, store_problems, stuck_leases

A verb that changes a run commits the change and wakes the run's host, which does the work. The committer
and the host are imported by the first verb that needs them, so that `graphx status` starts quickly.
"""

from graphx.application.client.attesting import Attesting
from graphx.application.client.browsing import Browsing
from graphx.application.client.comparing import Comparing
from graphx.application.client.controlling import Controlling
from graphx.application.client.deciding import Deciding
from graphx.application.client.reporting import Reporting
from graphx.application.client.rerunning import Rerunning
from graphx.application.client.searching import Searching
from graphx.application.client.upkeep import Upkeep


class Client(Rerunning, Deciding, Controlling, Reporting, Searching, Comparing, Browsing, Attesting, Upkeep):
    """Get one from `wiring.open_client`, and close it when done. Threads may share it.

    A `reference` is a run's id or a unique prefix of it. A `run` is the whole id.
    """
