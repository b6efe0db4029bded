"""The MCP server.

`server` speaks the protocol, and `catalogue` defines each tool's arguments. `calls` works out who is calling,
and runs the tool on a thread. A tool, in `tools`, calls the `Client`; `progress` and `pages` then fit the
result into a model's context. `approvals` and `questions` make forms for the person.
"""
