"""One module for each section of `graphx --help`. A command is the function of its name, listed in `group`.

Commands share a module, so each imports what only it needs when it is called.
"""
