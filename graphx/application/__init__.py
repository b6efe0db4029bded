"""Use cases, the committer and the host loop. Imports no adapter."""
