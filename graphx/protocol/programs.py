"""The programs that a script needs, as far as its text tells."""

import re

from graphx.protocol.shell import SimpleCommand, simple_commands

_DEFINES_FUNCTION = re.compile(r"\w\s*\(\)|\bfunction\s")
# After one of these, there is no telling which programs a script can find, or which words are programs.
_OPAQUE = {".", "source", "eval", "alias", "case", "nvm", "conda"}
_LOCAL_INSTALLERS = {"npm", "pnpm", "yarn", "bun"}


def programs(gates: list[str]) -> list[str]:
    """The programs that must be there before the work begins.

    A path counts only as the very first command, since an earlier one may build it or change directory.
    """
    found: list[str] = []
    optional: set[str] = set()
    for gate in gates:
        readable = not _DEFINES_FUNCTION.search(gate)
        for command in simple_commands(gate):
            readable = readable and not _hides_programs(command)
            program, *arguments = command.words or [""]
            if program in ("command", "which", "type", "hash"):
                optional.update(arguments)
            is_literal = program and not re.search(r"[$*?~{]", program)
            if readable and is_literal and program not in optional and not ("/" in program and found):
                found.append(program)
            if _installs_programs(command):
                return list(dict.fromkeys(found))
    return list(dict.fromkeys(found))


def installs_programs(script: str) -> bool:
    return any(map(_installs_programs, simple_commands(script)))


def _hides_programs(command: SimpleCommand) -> bool:
    sets_path = any(word.startswith("PATH=") for word in command.assignments + command.words)
    return sets_path or not _OPAQUE.isdisjoint(command.words[:1])


def _installs_programs(command: SimpleCommand) -> bool:
    words = command.words
    is_local = not _LOCAL_INSTALLERS.isdisjoint(words[:1]) and {"-g", "--global"}.isdisjoint(words)
    return not is_local and not {"install", "sync"}.isdisjoint(words[1:])
