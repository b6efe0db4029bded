"""A make-believe outside world for the real engine, committer and store.

It keeps its own books of what ran where, and asserts the guarantees against those, not against GraphX's state.
"""

import itertools
import re
from collections import defaultdict
from dataclasses import dataclass

from graphx.core.engine.messages import (
    Close,
    Closed,
    Ended,
    Found,
    Measure,
    Measured,
    Prepared,
    Recall,
    Recalled,
)
from graphx.protocol.execution import Answered, Exited, Failed, Limited, Lost, NeverStarted, Returned, Stopped
from graphx.protocol.talk import Question
from graphx.protocol.tasks import AgentTask, CheckoutTask, CommandTask, Job, MergeTask, Staged, StageTask
from graphx.protocol.values import Failure, Usage
from graphx.protocol.workspace import Revision, staging_of


def nested(one, other):
    return f"{one}/".startswith(f"{other}/") or f"{other}/".startswith(f"{one}/")


@dataclass
class Process:
    job: Job
    tree: str
    ending: object = None
    # Its run had no host for a while, so it may have lost a read lease.
    orphaned: bool = False
    question: Question | None = None
    heard: tuple = ()
    owes_reply: bool = False

    @property
    def writes(self):
        return self.job.side_effect != "none"

    @property
    def uses_files(self):
        return self.writes or type(self.job.task).__name__ != "FunctionTask"


class World:
    def __init__(self, random, sql):
        self.random, self.sql = random, sql
        self.trees, self.versions = {}, itertools.count()
        self.processes, self.keys = {}, {}
        self.passes = set()
        # Mutations that may not run again: those that succeeded, and lost ones that nobody has resolved.
        self.done, self.in_doubt = set(), set()
        # What people have said to each node, what is in each attempt's thread, and each attempt's last turn.
        self.told, self.threads, self.last_turns = defaultdict(list), defaultdict(list), {}
        self.reminders = {}

    def revision(self, root):
        return Revision(self.trees.setdefault(root, "first"))

    def edit(self, root):
        self.trees[root] = f"tree{next(self.versions)}"

    def running(self):
        return [each for each in self.processes.values() if each.ending is None]

    def start(self, job):
        key, node, root = (job.attempt, job.turn), (job.run, job.path), job.place.root
        assert key not in self.processes, "a turn started twice"
        assert self.sql("SELECT status FROM v_attempts WHERE attempt = ?", job.attempt) == [("active",)], "G3"
        process = Process(job, self.revision(root).tree)
        if process.writes:
            assert node not in self.in_doubt, "G6: an uncertain mutation was replayed"
            assert node not in self.done, "a finished mutation ran again"
        for other in self.running():
            if process.uses_files and other.uses_files and nested(root, other.job.place.root):
                assert not other.writes, "G5: work began beside a mutation"
                assert not process.writes or other.orphaned, "G5: a mutation began beside a reader"
        if isinstance(job.task, AgentTask):
            last = self.last_turns.get(job.attempt)
            assert not last or last.job.handle == job.handle, "an attempt changed its thread"
            if last and last.question:
                assert f"answer-{last.question.text}" in job.task.prompt, "it went on without its answer"
            # After an interruption the first prompt is quoted, as a reminder of the task.
            self.hear(job, job.task.prompt.replace(self.reminders.get(job.attempt, "\0"), ""))
            self.last_turns[job.attempt] = process
            self.reminders.setdefault(job.attempt, f"finish the task:\n\n{job.task.prompt}")
        self.processes[key] = process

    def hear(self, job, text):
        for word in re.findall(r"(?:guidance|answer)-\w+", text):
            assert word not in self.threads[job.attempt], "an agent was told something twice"
            self.threads[job.attempt].append(word)

    def steer(self, process, guidance):
        """As a provider may: not at all, in time, or as the turn ends."""
        for each in guidance:
            if each.number not in process.heard and self.random.random() < 0.6:
                self.hear(process.job, each.text)
                process.heard += (each.number,)
                process.owes_reply |= self.random.random() < 0.3

    def check_result(self, attempt, node):
        if last := self.last_turns.get(attempt):
            assert not (last.question or last.owes_reply), "an answer that was not final became a result"
            assert sorted(self.threads[attempt]) == sorted(self.told[node]), "a message was lost"
        else:
            # A controller's task has only its prompt.
            [(prompt,)] = self.sql("SELECT input FROM attempts WHERE run || '-' || serial = ?", attempt)
            assert all(word in prompt for word in self.told[node]), "a message was lost"

    def finish(self, process):
        job, task, chance = process.job, process.job.task, self.random.random()
        root, good = job.place.root, chance < 0.8
        if process.writes and not getattr(task, "read_only", False):
            self.edit(root)
        if isinstance(task, CommandTask):
            process.ending = Exited(0 if good else 1 if chance < 0.95 else 127)
            if good and process.tree == self.revision(root).tree:
                self.passes.add((task.run[0], process.tree))
        elif isinstance(task, AgentTask):
            others = [Answered("not JSON"), Limited("limit"), Failed(Failure("provider", "down"))]
            process.ending = Answered('{"ok": true}') if good else self.random.choice(others)
            if task.may_ask and self.random.random() < 0.5:
                process.question = Question(f"q{next(self.versions)}")
            # Its result may yet turn out not to be final, so the simulation says when it is done.
            good = False
        elif isinstance(task, CheckoutTask):
            self.trees[task.worktree.root] = job.before.tree
            process.ending = Returned(None)
        elif isinstance(task, StageTask):
            self.edit(staging_of(task.source).root)
            process.ending = Returned(Staged(job.before, self.trees[staging_of(task.source).root]).to_dict())
        elif isinstance(task, MergeTask):
            self.trees[root] = task.staged.tree if task.staged else self.trees[root]
            process.ending, good = Returned({"files": [], "conflicts": []}), True
        else:
            process.ending = Returned(None) if good else Failed(Failure("exception", "raised"))
        if good and process.writes:
            self.done.add((job.run, job.path))

    def kill(self, process):
        process.ending = Lost("killed")
        if process.writes:
            self.edit(process.job.place.root)
            self.in_doubt.add((process.job.run, process.job.path))

    def carry_out(self, order):
        """A fact, the order to go on with, or nothing."""
        if isinstance(order, Close):
            return Closed()
        if isinstance(order, Measure):
            return Measured(order.path, {place.root: self.revision(place.root) for place in order.places})
        if isinstance(order, Recall):
            return Recalled(order.attempt, self.keys.get((order.attempt, order.turn)))
        job = order.job
        process = self.processes.get((job.attempt, job.turn))
        if order.action in ("stop", "finish") and process and process.ending is None:
            process.ending = Stopped()
        if order.restore:
            self.trees[job.place.root] = order.restore.tree
        now = self.revision(job.place.root) if order.measured else None
        match order.action:
            case "prepare":
                binds = isinstance(job.task, AgentTask) and order.hosted and not job.handle
                return Prepared(job.attempt, now, f"thread{next(self.versions)}" if binds else None)
            case "measure":
                return Prepared(job.attempt, self.revision(job.place.root))
            case "steer":
                return self.steer(process, job.task.guidance) if process and process.ending is None else None
            case "start":
                self.keys[job.attempt, job.turn] = order.keys
                self.start(job)
                return type(order)("collect", job, order.measured)
            case "stop":
                return None
            case "finish":
                return Ended(job.attempt, order.ending, after=now)
        if process is None:
            return Ended(job.attempt, NeverStarted(), after=now)
        if process.ending is None:
            return Found(job.attempt) if order.action == "recover" else order
        talk = {"question": process.question, "heard": process.heard, "owes_reply": process.owes_reply}
        return Ended(job.attempt, process.ending, usage=Usage(total_tokens=1), after=now, **talk)
