"""GraphX: a strict, durable task-graph executor for coding agents."""
