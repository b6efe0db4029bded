interface:
  display_name: "GraphX"
  short_description: "Run and write durable workflows of agent tasks"
  default_prompt: "Use $graphx to show what can be run in this project."
dependencies:
  tools:
    # No `command`: Codex would not match it with the installed server, and would offer to add one without `mcp`.
    - type: "mcp"
      value: "graphx"
      description: "GraphX's MCP server"
