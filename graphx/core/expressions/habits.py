"""What to write in place of the habits of GitHub Actions."""

AS_TEXT = "to keep it as text, put it between `{% raw %}` and `{% endraw %}`"

_A_NODE = "name the node directly, with no `$` or `outputs`, as in `build.passed`"
_AN_INPUT = "declare an input, and read `inputs.NAME`, with no `$`"
_ENVIRONMENT = 'expressions cannot read the environment; use an input, or "$NAME" in a shell script'
# The names that its expressions begin with.
CONTEXTS = {
    **dict.fromkeys(("nodes", "steps", "needs", "jobs", "tasks"), _A_NODE),
    **dict.fromkeys(("github", "runner", "vars"), _AN_INPUT),
    "matrix": "put the node in a `map`, and read `item`, with no `$`",
    "env": _ENVIRONMENT,
    "secrets": (
        "expressions cannot read a secret; list its name under the workflow's `secrets`, and let a command "
        'read it from the environment, as "$NAME" in a shell script'
    ),
}
FUNCTIONS = {
    "always": "remove it, and list the nodes to wait for under `always`",
    "success": "remove it: a node runs only if its `needs` passed",
    "failure": "write `not build.passed`, and give `build` `onFailure: continue` unless it is a check",
    "cancelled": "remove it: nothing starts in a cancelled run",
    "startsWith": 'compare a slice: `text[:3] == "abc"`',
    "endsWith": 'compare a slice: `text[-3:] == "abc"`',
    "fromJSON": "declare the fields under the `output` of the node that gives the JSON",
    "hashFiles": f"do that in a command or, {AS_TEXT}",
}
