"""Workspaces: revisions, snapshots, restores, worktrees and merges. Paths are bytes inside."""
