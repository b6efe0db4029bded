"""`python -m graphx`."""

import sys

from graphx.interfaces.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
