"""The expression language: a typed, bounded subset of Jinja2. docs/expressions.md describes it."""
