"""Runs agent nodes as Codex threads, through the app-server."""
