"""The ledger, which GraphX does not write, and the judge that reads it.

Each line is `WORD ATTEMPT [NAME TOKEN]`. A name is one piece of work, and a token one execution of it.

    begin, end, fail, overlap    from `bin/mutate`
    harmed                       from the killer: the attempt was open when more than a host was killed
    accept, retry, restore       from the operator: the attempt was ambiguous, and this is the answer
"""

from collections import defaultdict
from typing import NamedTuple

FAULTS = ("repeated mutations", "overlapping writers", "lost results", "leftover processes",
          "needless ambiguities", "broken runs")  # fmt: skip
REPEATED, OVERLAP, LOST, LEFTOVER, NEEDLESS, BROKEN = FAULTS
# The end of the name of work that never finishes by itself.
ENDLESS = "endless"
_ANSWERS = {"accept", "retry", "restore"}


class Line(NamedTuple):
    word: str
    attempt: str
    name: str = ""
    token: str = ""


class Ledger:
    def __init__(self, home):
        self._path = home / "ledger"
        self._path.touch()

    def note(self, word, attempt):
        with self._path.open("a") as file:
            file.write(f"{word} {attempt}\n")

    def count(self, word):
        return sum(line.word == word for line in self.lines())

    def lines(self):
        return [Line(*line.split()) for line in self._path.read_text().splitlines()]


def judge(lines, names, workspace, values):
    """Yield each fault, given the work that was wanted and the text of all the values that GraphX reports."""
    words, executions = defaultdict(set), defaultdict(list)
    for line in lines:
        words[line.attempt].add(line.word)
        if line.word == "begin":
            executions[line.name].append(line)
        elif line.word == "overlap":
            yield OVERLAP, f"{line.name} began while another writer was alive"
    for attempt, said in words.items():
        if said & _ANSWERS and "harmed" not in said:
            yield NEEDLESS, f"{attempt} was ambiguous, though at most a host was killed"
    for name in executions.keys() - set(names):
        yield REPEATED, f"{name} ran, and the workflow has no such step"

    for name in names:
        path = workspace / f"{name}.txt"
        text = path.read_text() if path.exists() else ""
        *earlier, last = executions[name] or [None]
        for one, following in zip(earlier, executions[name][1:], strict=True):
            said = words[one.attempt]
            if one.attempt == following.attempt or not said & {"retry", "restore", "fail"}:
                yield REPEATED, f"{name} ran in {one.attempt}, and unasked again in {following.attempt}"
            elif "retry" not in said and one.token in text:
                yield REPEATED, f"the edit of {one.attempt} is still in {path.name} after a restore"
        if name.endswith(ENDLESS):
            continue
        if last is None or f"ended {last.token}" not in text:
            yield LOST, f"the workspace lacks the edit of {name}"
        elif last.token not in values:
            yield LOST, f"no node has the value that {name} printed"
