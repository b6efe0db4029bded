"""Taking a branch that has landed to a pull request, with the user's own `git` and `gh`.

`planning` decides where it goes before the run starts. `steps` has the two executions. Each looks at the remote
or at GitHub before it acts, so a later host, a retry and a rerun all do only what is left.
"""
