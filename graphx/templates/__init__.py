"""The workflows that ship with GraphX, and the Python that `spec` and `review` call.

    specs.py    which programs a spec's gates need, and which of its items may be built at once
    work.py     what the agent changed, and which of those files decide whether the gates pass
    scripts.py  the scripts that a command runs, through make, npm and just
    shell.py    shell text as simple commands

Copies of the templates call `specs:schedule` and `work:changes` by name, so those two are public.
"""
