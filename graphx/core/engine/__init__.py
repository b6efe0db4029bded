"""Runs a workflow without doing anything itself: facts and decisions come in, and changes and orders go out.

A host calls `steps.step` with the facts that it has learnt, such as that a command ended. It commits the
changes that come back, and only then carries out the orders among them. Anyone may record a decision, such as
an approval, with `decisions.decide`. `messages` defines the facts and the orders.

Facts and decisions only change records and put instances on an agenda. `nodes.advance` then gives each of those
the step that its records call for. Loading a run puts every unfinished instance on the agenda, so recovery
after a crash needs no code of its own.

    What a run is           records, changes, tracking, transitions, scope, schedule, leases; state joins them
    Does a node run?        nodes, skipping, params
    May it start?           admission
    Do its checks hold?     guards; upstream and reliance find them; checks, approvals, reviews, builds,
                            shipping and present keep them true
    Its attempts            attempts, jobs; results, verdicts and retries when a turn has ended
    Its end                 lifecycle
    Blocks and merges       blocks, machines, calls, merges
    Reruns                  reuse plans one, and keeping follows that plan as the run goes
    `graphx test`           rehearsal

What a kind of node is like, and what its task and its result are, is in `graphx.core.kinds`.
"""
