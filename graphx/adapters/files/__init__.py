"""Workflow, prompt and input files."""
