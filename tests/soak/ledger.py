"""The ledger, which GraphX does not write, and the judge that reads it.

Each line is `WORD ATTEMPT [NAME TOKEN]`. A name is one piece of work, and a token one execution of it.

    begin, end, fail, overlap    from `bin/mutate`
    passed, refused              from `bin/check`; the name is its folder, and the token the commit there
    hook, check, branch          from `bin/pause`, as are push and pull
    asked                        from the model, for an `llm` node; the token is its answer
    harmed                       from the killer: it may have killed the attempt's work; the name is its path
    accept, retry, restore       from the operator: the attempt was ambiguous, and this is the answer

`talking` and `spending` add some of their own.
"""

from collections import defaultdict
from typing import NamedTuple

FAULTS = ("repeated mutations", "overlapping writers", "lost results", "leftover processes",
          "needless ambiguities", "doubled commits", "unchecked commits", "leftover checkouts and locks",
          "broken runs", "doubled pushes and pull requests", "changes to the user's checkout",
          "doubled messages", "lost messages", "miscounted tokens")  # fmt: skip
(REPEATED, OVERLAP, LOST, LEFTOVER, NEEDLESS, DOUBLED, UNCHECKED, LITTER, BROKEN, REPUBLISHED, DISTURBED,
 RETOLD, MISSED, MISCOUNTED) = FAULTS  # fmt: skip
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

    def note(self, *fields):
        with self._path.open("a") as file:
            file.write(" ".join(fields) + "\n")

    def count(self, word):
        return sum(line.word == word for line in self.lines())

    def lines(self):
        return [Line(*line.split()) for line in self._path.read_text().splitlines()]


def judge(lines, places, values):
    """Yield each fault, given the folder that each piece of work belongs in, and all of GraphX's values."""
    words, executions = defaultdict(set), defaultdict(list)
    for line in lines:
        words[line.attempt].add(line.word)
        if line.word == "begin":
            executions[line.name].append(line)
        elif line.word == "overlap":
            yield OVERLAP, f"{line.name} began while another writer was alive"
    for attempt, said in words.items():
        if said & _ANSWERS and "harmed" not in said:
            yield NEEDLESS, f"{attempt} was ambiguous, though nothing that did its work was killed"
    for name in executions.keys() - places.keys():
        yield REPEATED, f"{name} ran, and the workflow has no such step"

    for name, workspace in places.items():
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


def judge_questions(lines, paths, values):
    """An `llm` node asks again only if its host was killed, and its value is the last answer."""
    for path in paths:
        answers = [line.token for line in lines if (line.word, line.name) == ("asked", path)]
        losses = sum((line.word, line.name) == ("harmed", path) for line in lines)
        if len(answers) > 1 + losses:
            yield REPEATED, f"{path} asked {len(answers)} times, and was lost {losses} times"
        if not answers or answers[-1] not in values:
            yield LOST, f"no node has the model's last answer to {path}"
