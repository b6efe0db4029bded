"""The ways to call GraphX: `cli`, `mcp`, `web` and `library`.

Each parses its input, calls a verb of `graphx.application.client.Client`, and shows the result. The rules of
the product are behind that class, and no interface reads the store or the engine's state. `showing` and
`arguments` hold what several interfaces share.
"""
