"""Executors and workspaces: they report facts and give no verdicts."""
