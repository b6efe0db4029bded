"""Runs agent nodes on programs that speak the Agent Client Protocol (ACP), such as OpenCode.

For each turn the host (`executor`) starts a detached process (`turn`), so that the turn outlives it. They meet
only in the turn's folder (`exchange`), and the host never imports the slow ACP library.

That process starts the agent (`agent`), opens a session (`session`), sends the prompt (`conversation`), answers
the agent's calls (`client`) and reads the outcome (`endings`). What only OpenCode needs is in `opencode`
(its launch), `opencode_plugin` (its background jobs), `extras` (its own API) and `replays` (its database).
`claude` and `gemini` are each a `dialect`, and `steering` adds guidance to a running turn of Claude Code.
"""
