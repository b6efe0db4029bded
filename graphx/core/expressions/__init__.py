"""The expression language: a typed, bounded subset of Jinja2. docs/expressions.md describes it.

Jinja2 only parses. `parse` has `syntax` read the text and `translate` turn Jinja's tree into that of `tree`,
which is what the IR stores. `check` gives an expression its type (`types`, `filter_types`, `guards`) and its
faults (`findings`) when a workflow is compiled. `evaluate` computes its value when the run gets there
(`operations`, `filters`), within limits on its work and size. `spell` writes it as text again.
"""
