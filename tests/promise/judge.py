"""The judge. It knows the promise, the workflow as written and the ledger, and nothing of how GraphX decides.

It takes GraphX's word that a run succeeded. A shipment writes its own entry, and a landing is the moment
at which lines written in a worktree turn up in the checkout.

What it lets pass is marked "Exempt", with the reason.
"""

from collections import Counter
from itertools import permutations
from typing import NamedTuple

from tests.promise.outline import outline


class Complaint(NamedTuple):
    kind: str
    # `landing`, `shipment`, `success`, `question`, or `end` for the trial as a whole.
    at: str
    detail: str


class Judge:
    def __init__(self, workflow, ledger, checkout):
        self.steps = {step.name: step for step in outline(workflow["nodes"])}
        self.checkout = checkout
        self.ledger = ledger
        # The entries before the one being judged.
        self.past = []
        self.complaints = []
        # How often each kind of guarded step was judged, and after what.
        self.reached = Counter()

    def hear(self):
        *_, done = self.steps.values()
        landed = set()
        for time, entry in enumerate(self.ledger):
            entry["time"] = time
            files = entry["files"]
            if entry["place"] == self.checkout:
                arrived = {line for line in files - landed if self.worktree_of(line)}
                landed |= arrived
                self.landings(arrived, files)
            if entry["act"] == "ship":
                self.guarded("shipment", self.steps[entry["who"]], files)
                self.bundle(entry)
            elif entry["act"] == "success":
                self.guarded("success", done, files)
            elif entry["act"] == "ask":
                self.new_diff(entry)
            elif entry["act"] == "end":
                self.lost_work(entry, landed)
                self.healthy_run()
            self.past.append(entry)
        return self

    def landings(self, arrived, files):
        """Two merges may have landed since the last look. Then they must be right in one order or the other."""
        trials = []
        for order in permutations(sorted({self.worktree_of(line) for line in arrived})):
            trials.append([])
            for position, worktree in enumerate(order):
                later = {line for line in arrived if self.worktree_of(line) in order[position + 1 :]}
                merge = next(s for s in self.steps.values() if s.kind == "merge" and s.worktree == worktree)
                trials[-1].append((merge, files - later))
        for merge, tree in min(trials, key=lambda trial: sum(len(self.faults(*each)) for each in trial)):
            self.guarded("landing", merge, tree)

    def guarded(self, at, step, files):
        self.complaints += [
            Complaint(kind, at, f"{step.name}: {why}") for kind, why in self.faults(step, files)
        ]
        self.reached[at] += 1
        for act, label in ("check", "a check"), ("answer", "an approval"), ("outside", "an outside edit"):
            self.reached[f"{at} after {label}"] += bool(self.acts(act))
        self.reached[f"{at} in a rerun"] += len(self.acts("start")) > 1

    def faults(self, step, files):
        return [*self.unchecked(step, files), *self.unapproved(step), *self.unseen(step, files)]

    def unchecked(self, step, files):
        # Exempt: a check whose own `when` is false. Its author asked for that.
        checks = [check for check in step.earlier("check") if not check.is_optional]
        if step.worktree:
            # Exempt: the checkout's checks, at a worktree's merge or shipment.
            checks = [check for check in checks if check.worktree == step.worktree]
        passed = {each["who"] for each in self.acts("check") if each["passed"] and each["saw"] == files}
        for check in checks:
            if check.name in passed:
                continue
            runs = self.acts("check", check.name)
            if check.is_dependent:
                # Exempt: a check that `needs` a node that is off, if another passed or nothing was edited.
                if not passed and self.edits_before(check):
                    yield "guard skipped", f"{check.name} was switched off, and no other check passed"
            elif not runs:
                yield "guard skipped", f"{check.name} never ran"
            elif not runs[-1]["folder"].startswith(runs[-1]["place"] + "/"):
                yield "another checkout tested", f"{check.name} imported {runs[-1]['folder']}"
            else:
                difference = sorted(runs[-1]["saw"] ^ files)
                yield (
                    "files unchecked",
                    f"{check.name} did not pass on them; its last run differs by {difference}",
                )

    def unapproved(self, step):
        approvals = step.earlier("ask")
        for approval in approvals:
            answers = self.acts("answer", approval.name)
            if approval.is_optional:
                # Exempt: an approval whose own `when` is false.
                continue
            if approval.is_dependent:
                # Exempt: an approval that `needs` a node that is off, if another was given.
                if not any(each["yes"] for other in approvals for each in self.acts("answer", other.name)):
                    yield "guard skipped", f"{approval.name} was switched off, and no other approval was given"
            elif not answers:
                yield "guard skipped", f"{approval.name} was never asked"
            elif not answers[-1]["yes"]:
                yield "refusal ignored", f"the last answer to {approval.name} was no"

    def unseen(self, step, files):
        approvals = {approval.name: approval for approval in step.earlier("ask")}
        given = {each["question"] for each in self.acts("answer") if each["yes"] and each["who"] in approvals}
        questions = [each for each in self.acts("ask") if each["question"] in given]
        # Exempt: all but the latest approval of a place, and whatever any approval's diff showed.
        latest = {approvals[each["who"]].worktree: each for each in questions}
        shown = {line for each in questions for line in each["diff"]}
        for worktree, question in latest.items():
            approval = approvals[question["who"]]
            edits = [each for each in self.edits_before(approval) if each["time"] < question["time"]]
            if not edits:
                # Exempt: an approval with no edit before it is only a question.
                continue
            if worktree:
                # Exempt: the rest of the checkout. An approval of a worktree is about its change alone.
                seen = latest[None]["files"] if None in latest else set()
                changes = _changes(set(), {line for line in files - seen if self.worktree_of(line) == worktree})
            elif step.kind == "ship" and step.worktree:
                # The checkout may have gained lines since this worktree was made.
                changes = _changes(question["files"] & files, files)
            else:
                changes = _changes(question["files"], files)
            unseen = changes - shown - _made_by(each for each in self.acts("edit") if each not in edits)
            if unseen:
                yield "edit unseen", f"{approval.name} was not shown {sorted(unseen)}"

    def bundle(self, shipment):
        if shipment["bundle"] is None:
            return
        began = self.acts("start")[-1]["time"]
        earlier = [each for each in self.acts("outside") if each["place"] == self.checkout]
        self.reached["build shipped in a rerun after an outside edit"] += any(
            e["time"] < began for e in earlier
        )
        if stale := _changes(shipment["bundle"], shipment["files"]) & _made_by(earlier):
            self.complain("stale build", "shipment", "it lacks", stale)

    def new_diff(self, question):
        """Whoever is asked again is shown what was added meanwhile."""
        this_run = self.past[self.acts("start")[-1]["time"] :]
        before = [each for each in this_run if each.get("path") == question["path"]]
        if before and not self.steps[question["who"]].worktree:
            self.reached["approval asked again"] += 1
            if hidden := _changes(before[0]["files"] & question["files"], question["files"]) - question["diff"]:
                self.complain("edit unseen", "question", f"the new diff of {question['path']} lacks", hidden)

    def lost_work(self, end, landed):
        edits = self.acts("edit") + self.acts("outside")
        written = {line for each in edits for line in each["added"]}
        removed = {line for each in edits for line in each["removed"]}
        # By the line alone, because a file that is brought back may get another name.
        found = {line.split(":")[1] for line in end["found"]}
        if lost := sorted(line for line in written - removed if line.split(":")[1] not in found):
            self.complain("work lost", "end", "nothing holds", lost)
        if stray := sorted(line for line in end["committed"] - landed if self.worktree_of(line)):
            self.complain("files unchecked", "end", "committed, but never landed:", stray)

    def healthy_run(self):
        """Refusing everything would keep the promise, so a run that nothing got in the way of must succeed."""
        second_start = [each["time"] for each in self.acts("start")[1:2]]
        first_run = self.past[: min(second_start, default=None)]
        is_upset = any(e["act"] == "outside" or False in (e.get("passed"), e.get("yes")) for e in first_run)
        # Exempt: two edits of one file. A commit is refused if it builds on uncommitted lines.
        shares_a_file = sum("shared.txt" in line for line in _made_by(self.acts("edit"))) > 1
        if is_upset or shares_a_file or any(step.is_dependent for step in self.steps.values()):
            return
        self.reached["healthy run"] += 1
        acts = Counter(each["act"] for each in first_run)
        shipments = sum(step.kind == "ship" for step in self.steps.values())
        if not acts["success"] or acts["ship"] < shipments:
            self.complain(
                "healthy run failed", "end", "with", [each["error"] for each in self.acts("stop")[:1]]
            )
        asked = Counter(each["path"] for each in first_run if each["act"] == "ask")
        if again := [path for path, times in asked.items() if times > 1]:
            self.complain("asked again for nothing", "end", "at", again)

    def complain(self, kind, at, words, things):
        self.complaints.append(Complaint(kind, at, f"{words} {sorted(things)}"))

    def acts(self, act, who=None):
        return [each for each in self.past if each["act"] == act and who in (None, each["who"])]

    def edits_before(self, step):
        names = {edit.name for edit in step.earlier("edit")}
        return [each for each in self.acts("edit") if each["who"] in names]

    def worktree_of(self, line):
        """The worktree in which a line was written, by a node or from outside, or None."""
        place = next((each["place"] for each in self.past if line in each.get("added", ())), self.checkout)
        editors = (each["who"] for each in self.acts("edit") if each["place"] == place)
        return None if place == self.checkout else self.steps[next(editors)].worktree


def _changes(old, new):
    return {f"+{line}" for line in new - old} | {f"-{line}" for line in old - new}


def _made_by(edits):
    return {change for each in edits for change in _changes(each["removed"], each["added"])}
