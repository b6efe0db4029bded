"""Programs that are known to destroy nothing that they name. Any other may."""

import re

from graphx.adapters.host.workspace.calls import operands_of
from graphx.protocol.shell import simple_commands

# What these print or leave behind tells a later program where the files are.
LISTERS = {"ls", "find", "echo", "printf", "realpath", "readlink", "dirname", "basename", "tree", "pwd"}
LINKERS = {"for", "case", "select", "export", "local", "set", "cd", "pushd", "ln"}
# These print what files hold, and not their names.
PRINTERS = {"cat", "zcat", "bzcat", "xzcat", "zstdcat", "cut", "paste", "od", "nl", "tac", "test", "["}
_READERS = LISTERS | LINKERS | PRINTERS | {
    "wc", "grep", "egrep", "fgrep", "zgrep", "rg", "head", "tail", "du", "df", "stat", "file", "diff", "cmp",
    "comm", "join", "tr", "jq", "column", "strings", "hexdump", "sort", "uniq", "sed", "awk", "md5sum",
    "sha1sum", "sha256sum", "sha512sum", "shasum", "cksum", "b2sum", "[[", "true", "false", ":", "exit",
    "read", "sleep", "date", "mkdir", "touch", "popd", "esac",
}  # fmt: skip
# What makes one of them write after all, in its arguments with a NUL before each.
_WRITES = {
    "find": r"\0-(?:delete|fprint|fls)",
    "sed": r"\0(?:-\w*[if]|--in-place|--file)|(?<![^\0\s;/{$\d])[gpI]*[wWe](?![^\0\s;}])",
    "awk": r"\0(?:-[if]|--)|system|\||print[^;}]*>",
    "sort": r"\0(?:-\w*o|--output)",
    "tree": r"\0-o",
    "uniq": r"\0[^-][^\0]*\0[^-]",
    "ln": r"\0(?:-\w*f|--force)",
}
# These only read, given such arguments.
_READS = {
    "git": r"(?:\0-C\0[^\0]*)?\0(?:log|show|status|diff|grep|rev-parse|ls-files|fetch|push|clone)(?:\0|$)",
    "gzip": r"\0(?:-\w*[clt]|--stdout)",
    "gunzip": r"\0(?:-\w*[clt]|--stdout)",
    "tar": r"\0-?[vzjJ]*t[vzjJ]*f?\0",
}
_RUNS_ANOTHER = ("-exec", "-execdir", "-ok", "-okdir")


def only_reads(words: list[str]) -> bool:
    program, operands = operands_of(words)
    arguments = "".join(f"\0{word}" for word in words[1:])
    # A substitution within quotes is part of a word.
    for inner in re.findall(r"(?:\$\(|`)([^\0]*)[)`]", arguments):
        if not all(only_reads(each.words) for each in simple_commands(inner)):
            return False
    if program == "xargs":
        started = next((word for word in operands if not re.fullmatch(r"\d+|\W+", word)), "echo")
        return only_reads(words[words.index(started, 1) :] if started in words[1:] else [])
    if program in _READS:
        return bool(re.match(_READS[program], arguments))
    if program in _WRITES and re.search(_WRITES[program], arguments):
        return False
    others = (words[at + 1 :] for at, word in enumerate(words) if program == "find" and word in _RUNS_ANOTHER)
    return not words or (program in _READERS and all(map(only_reads, others)))


def sources_of(words: list[str]) -> list[str]:
    """What a program that writes elsewhere copies or packs, and leaves as it is."""
    program, operands = operands_of(words)
    if any(re.match(r"--remove-|--(?:symbolic-)?link$|--target|-t$", word) for word in words):
        return []
    if program == "tar" and len(words) > 3 and re.fullmatch(r"-?[vzjJa]*c[vzjJa]*f", words[1]):
        return words[3:]
    if program == "dd":
        return [word for word in words if word.startswith("if=")]
    # An option's value may follow rsync's destination.
    is_unclear = program == "rsync" and len(operands) > 2 and words[-2].startswith("-")
    return operands[:-1] if program in ("cp", "rsync", "scp") and not is_unclear else []
