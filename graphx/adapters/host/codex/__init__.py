"""Runs agent nodes as Codex threads, through Codex's app-server.

The server does the work and outlives the host. `servers` finds or starts one, and `connection` speaks to it.
`executor` takes one turn from its prompt to its ending, and finds it again after a crash: `settings` says what
to ask for, `claims` which turn is ours, `thread` follows what happens, `steering` adds guidance, `transcript`
logs it, and `endings` says what it gave.
"""
