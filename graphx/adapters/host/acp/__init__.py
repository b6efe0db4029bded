"""Agents that speak the Agent Client Protocol, such as OpenCode.

The host (`executor`) starts one detached process per turn (`turn`), which starts the agent and is its ACP
client. They meet only through `exchange`, so a turn outlives its host and the host never imports the protocol.
"""
