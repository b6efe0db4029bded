"""Stands in for `bwrap` on Gemini CLI's PATH, and takes out what would widen the node's sandbox.

Gemini's policies are not asked about a widening, and its request for one can look like that for any command.
This runs for each command, so it imports only the standard library.
"""

import os
import signal
import sys

_NETWORK = "--share-net"
# All that Gemini uses, and how many values each takes.
_OPTIONS = {
    **dict.fromkeys(("--unshare-all", "--new-session", "--die-with-parent", _NETWORK), 0),
    **dict.fromkeys(("--dev", "--proc", "--tmpfs", "--remount-ro", "--seccomp"), 1),
    **dict.fromkeys(("--bind", "--bind-try", "--ro-bind", "--ro-bind-try", "--symlink"), 2),
}


def _narrowed(given: list[str], writable: list[str]) -> list[str]:
    kept: list[str] = []
    words = iter(given)
    for option in words:
        if option not in _OPTIONS:
            sys.exit(f"GraphX does not know `{option}` in Gemini CLI's sandbox; update GraphX")
        values = [next(words) for _ in range(_OPTIONS[option])]
        # A plain `--bind` only covers a file of secrets.
        if option == "--bind-try":
            real = os.path.realpath(values[0])
            root = next((each for each in writable if os.path.commonpath([each, real]) == each), None)
            if ".git" in real.removeprefix(root or "").split(os.sep):
                # Its hooks and settings would run outside the sandbox.
                option = "--ro-bind-try"
            elif root is None:
                continue
        if option != _NETWORK:
            kept += [option, *values]
    return kept


def main(bwrap: str, network: str, folders: list[str], arguments: list[str]) -> None:
    # Gemini gives its options in a file. Any other caller is a command that makes a sandbox of its own.
    if arguments[:1] == ["--args"]:
        with open(int(arguments[1]), "rb") as file:
            given = [os.fsdecode(each) for each in file.read().split(b"\0")[:-1]]
        options = _narrowed(given, [os.path.realpath(each) for each in folders])
        arguments = [*options, *([_NETWORK] if network else []), *arguments[2:]]
    # Python ignores these, and the command would inherit that.
    for each in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(each, signal.SIG_DFL)
    os.execv(bwrap, [bwrap, *arguments])


if __name__ == "__main__":
    end = sys.argv.index("--")
    main(sys.argv[1], sys.argv[2], sys.argv[3:end], sys.argv[end + 1 :])
