"""The command line.

`main` turns every fault into a message and an exit code, and `group` finds the command in `commands`. A command
reads its `options`, calls the `Client`, and prints through `output`. `following` stays with a run: it shows
`progress`, asks the person in place (`asking`), and ends with the run's report (`reports`, `tree`).
"""
