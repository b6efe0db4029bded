"""Git is the judge of what is ignored."""

import random

from graphx.adapters.host.workspace.patterns import patterns
from tests.support.repository import git, write_files

NAMES = ["a", "b", "ab", "a.c", "B", "a b", "a ", "[a]", "#a", "!a", "*", "1", "-", "]", "a\\"]
PIECES = [
    *["a", "b", "ab", ".c", "*", "*", "**", "***", "?", "/", "/", "/", "**/", "/**", "/**/"],
    *["[ab]", "[!a]", "[^b]", "[a-c]", "[c-a]", "[]]", "[a-]", "[[:digit:]]", "[[:upper:]a]", "[[:no:]]"],
    *["[", "\\", "\\ ", " ", "\\[a]", "\\#", "\\!", "\\*", "#", "!", "\\\\"],
]


def random_rules(rng):
    def line():
        pieces = rng.choices(PIECES, k=rng.choice([1, 1, 2, 2, 3, 4]))
        return rng.choice(["", "", "!"]) + "".join(pieces) + rng.choice(["\n", "\n", "/\n", "\r\n"])

    return "".join(line() for _ in range(rng.randint(1, 6)))


def test_random_rules_ignore_what_git_ignores(bench, cases=150, seed=7):
    rng, root = random.Random(seed), bench.folder / "repo"
    for case in range(cases):
        folders = ["", "a/", "a/b/", "ab/", "ab/a/", "ab/a/b/"]
        names = [name for name in NAMES if name.islower() or not name.isalpha()]
        paths = {folder + name for folder in folders for name in rng.sample(names, 4)}
        files = {path: "" for path in paths if path + "/" not in folders}
        files |= {".gitignore": random_rules(rng), "ab/.gitignore": random_rules(rng), "ab/C": ""}
        write_files(root / str(case), files)
    git(root, "init", "--quiet")
    expected = set(git(root, "ls-files", "-z", "--others", "--exclude-standard").split("\0")[:-1])
    assert sorted(set(bench.paths(root)) ^ expected) == []
    assert cases * 5 < len(expected) < cases * 22


def test_many_stars_do_not_hang():
    name = b"a" * 200
    assert patterns(b"*a" * 30 + b"*b").verdict(name, name, False) is None
