"""Random runs on one real store, with random results, crashes and decisions, checked after every step."""

import contextlib
import json
import sqlite3
import types
from collections import Counter
from random import Random
from unittest import mock

from graphx.adapters.store import rows
from graphx.adapters.store.store import SqliteStore
from graphx.application import committer
from graphx.application.committer import Committer
from graphx.application.services import Services
from graphx.core.engine import steps
from graphx.core.engine.engine import HostState
from graphx.core.engine.messages import AttemptOrder, Bind, Close, Measure, Submit, TasksEnded
from graphx.core.engine.records import Run, RunState
from graphx.core.engine.site import Site
from graphx.core.ir import digest
from graphx.protocol.decisions import Answer, Cancel, Pause, Resolve, Resume, Tell
from graphx.protocol.errors import GraphXError
from graphx.protocol.workspace import Place
from tests.properties.graphs import random_workflow
from tests.properties.world import World, nested

WORKSPACES = ["/w/a", "/w/a", "/w/a/inner", "/w/b"]
_UNANSWERED = ("stop", "steer")
ENDED = ("succeeded", "failed", "cancelled")


class Host:
    def __init__(self, services, run):
        self.committer = Committer(services, run, HostState(f"/files/{run}", f"/worktrees/{run}"))
        self.orders, self.facts = [], []


class Simulation:
    def __init__(self, home, seed, talks):
        self.talks = talks
        self.random, self.seed, self.now = Random(seed), seed, 1e9
        self.hosts, self.roots, self.results = {}, {}, {}
        self.excused, self.unsettled, self.paused = set(), {}, set()
        hosts = types.SimpleNamespace(pid=lambda run: 1 if run in self.hosts else None, wake=lambda run: None)
        self.services = Services(
            str(home), SqliteStore(str(home)), hosts, None, None, None, None, {}, 2, *[None] * 5
        )
        self.services.store.opened()
        self.db = sqlite3.connect(self.services.store.path)
        self.world = World(self.random, self.sql)

    def sql(self, query, *values):
        return self.db.execute(query, values).fetchall()

    def play(self, moves=250):
        clock = types.SimpleNamespace(time=lambda: self.now)
        with (
            contextlib.closing(self.services.store),
            contextlib.closing(self.db),
            mock.patch.object(committer, "time", clock),
        ):
            for _ in range(3):
                self.create()
            calm = (
                [self.work] * 12
                + [self.commit] * 8
                + [self.finish] * 5
                + [self.attend, self.control, self.host] * 2
                + [self.unpause] * self.talks
            )
            rough = [self.crash, self.kill, self.drift, self.wait, self.cancel, self.host]
            rough += [self.tell, self.tell, self.pause] * self.talks
            for _ in range(moves):
                self.random.choice(calm + rough)()
            # With no more trouble and a helpful person, every run must end.
            for move in range(20_000):
                if not self.unfinished():
                    break
                self.now += 1000 * (move % 200 == 0)
                self.random.choice(calm)()
            assert not self.unfinished(), "a run is stuck"
            assert self.sql("SELECT * FROM leases") == [], "a lease outlived its run"
            return [
                status
                for run in self.roots
                for (status,) in self.sql("SELECT status FROM runs WHERE id = ?", run)
            ]

    def unfinished(self):
        return [run for (run,) in self.sql("SELECT id FROM runs WHERE ended_at IS NULL") if run in self.roots]

    def pick(self, choices):
        choices = list(choices)
        return self.random.choice(choices) if choices else None

    def create(self):
        workflow, root = random_workflow(self.random, self.talks), self.random.choice(WORKSPACES)
        name, dispatch = f"s{self.seed}r{len(self.roots)}", self.random.choice(["host", "host", "controller"])
        run = Run(
            name,
            "random",
            digest(workflow),
            None,
            {},
            dispatch,
            RunState(Site(Place(root, root)), "", "/"),
            "now",
        )
        steps.configure(workflow, run)
        Committer(self.services, name).create(workflow, run)
        self.roots[name] = root

    def host(self):
        if run := self.pick(run for run in self.unfinished() if run not in self.hosts):
            self.hosts[run] = Host(self.services, run)

    def crash(self):
        if run := self.pick(self.hosts):
            del self.hosts[run]
            for process in self.world.running():
                process.orphaned |= process.job.run == run

    def work(self):
        if host := self.pick(each for each in self.hosts.values() if each.orders):
            order = host.orders.pop(self.random.randrange(len(host.orders)))
            if isinstance(order, AttemptOrder) and order.action == "start":
                self.check_start(order.job)
            if result := self.world.carry_out(order):
                (host.orders if isinstance(result, AttemptOrder | Measure | Close) else host.facts).append(
                    result
                )

    def commit(self):
        if run := self.pick(self.hosts):
            host, self.now = self.hosts[run], self.now + 0.01
            facts, host.facts = host.facts, []
            changes = host.committer.step(facts)
            host.orders += changes.orders
            self.check(run, changes)
            self.check_saved(run, host.committer.engine.records)
            if host.committer.engine.run.idle:
                assert not [each for each in host.orders if each.action not in _UNANSWERED], (
                    "a host left work behind"
                )
                del self.hosts[run]

    def finish(self):
        if process := self.pick(self.world.running()):
            self.world.finish(process)

    def kill(self):
        if process := self.pick(self.world.running()):
            self.world.kill(process)

    def wait(self):
        self.now += self.random.choice([1, 10, 10, 4000])

    def drift(self):
        """A person edits a file, though not in the instant between a measurement and what is done about it."""
        starting = any(
            getattr(order, "action", "") == "start" for host in self.hosts.values() for order in host.orders
        )
        if not starting and not any(host.facts for host in self.hosts.values()):
            self.world.edit(self.pick(self.world.trees) or "/w/a")

    def decide(self, run, decision):
        """Every decision is sent twice, and only the first may count."""
        try:
            Committer(self.services, run).decide(decision)
        except GraphXError as error:
            assert type(error) is GraphXError, error
            return False
        assert not Committer(self.services, run).decide(decision), "G10: a repeated decision counted again"
        return True

    def cancel(self):
        if self.random.random() < 0.08 and (run := self.pick(self.unfinished())):
            self.decide(run, Cancel())
            self.paused.discard(run)

    def pause(self):
        run = self.random.random() < 0.3 and self.pick(self.unfinished())
        if run and Committer(self.services, run).decide(Pause()):
            self.paused.add(run)

    def unpause(self):
        """Also raises a budget, by just enough for one more turn."""
        if run := self.pick(self.unfinished()):
            with self.services.store.read() as reader:
                stored = reader.run(run)
            if stored.attention and stored.attention.kind in ("paused", "budget"):
                self.resume(run, stored.usage.total_tokens + 1 if stored.attention.kind == "budget" else None)

    def resume(self, run, tokens=None):
        self.decide(run, Resume(tokens))
        self.paused.discard(run)

    def tell(self):
        query = "SELECT run, path, memo FROM nodes WHERE type = 'agent' AND ended_at IS NULL"
        if found := self.pick(self.sql(query)):
            self.say(*found)

    def say(self, run, path, memo):
        question = json.loads(memo or "{}").get("question")
        word = f"answer-{question['text']}" if question else f"guidance-{next(self.world.versions)}_"
        if self.decide(run, Tell(path, word, may_repeat=True)):
            self.world.told[run, path].append(word)

    def attend(self):
        if needing_attention := self.pick(
            self.sql("SELECT run, path, status, type, memo FROM nodes WHERE need IS NOT NULL")
        ):
            run, path, status, kind, memo = needing_attention
            action = self.random.choice(["accept", "retry", "restore", "fail"])
            if kind == "approval" and status != "blocked":
                self.decide(run, Answer(path, self.random.random() < 0.9))
            elif kind == "agent" and status == "waiting":
                self.say(run, path, memo)
            elif status == "blocked" and action == "restore":
                self.resume(run)
            elif status != "queued":
                output = {"ok": True} if kind == "agent" and action == "accept" else None
                if self.decide(run, Resolve(path, action, output)):
                    self.world.in_doubt.discard((run, path))
                    self.world.done.discard((run, path))
                    if status == "blocked" and action == "accept":
                        self.excused.add(run)

    def control(self):
        query = """SELECT run, run || '-' || serial, handle FROM attempts
                   WHERE ended_at IS NULL AND memo LIKE '%ticket%'"""
        if found := self.pick(self.sql(query)):
            run, ticket, thread = found
            if thread is None:
                if self.decide(run, Bind(ticket, f"task-{ticket}")):
                    assert not self.decide(run, Bind(ticket, f"duplicate-{ticket}")), (
                        "G4: two tasks took one ticket"
                    )
            else:
                if self.random.random() < 0.85:
                    self.decide(run, Submit(ticket, thread, {"ok": True}))
                self.decide(run, TasksEnded((thread,)))

    def check_start(self, job):
        # Work that is killed once its time is up has merely been stopped.
        query = "SELECT error_code FROM v_attempts WHERE run = ? AND path = ? AND number = ?"
        if self.sql(query, job.run, job.path, job.number - 1) == [("timeout",)]:
            self.world.in_doubt.discard((job.run, job.path))
        for (run, path), root in self.unsettled.items():
            if nested(root, job.place.root) and job.before:
                assert (job.run, job.path) == (run, f"{path}_check"), "G5: work came before a settlement"

    def check_talk(self, run, changes):
        for each in changes.attempts.values():
            if each.kind == "agent" and each.status == "succeeded" and each.path == each.owner:
                self.world.check_result(each.id, (run, each.path))
                if each.side_effect != "none":
                    self.world.done.add((run, each.path))
        for each in changes.instances.values():
            assert each.status in ("pending", "skipped") or not each.unmet, "a node began before its turn"
        query = "SELECT attempt, path, side_effect FROM v_attempts WHERE run = ? AND status = 'waiting'"
        for attempt, path, effect in self.sql(query, run):
            assert not [each for each in self.world.running() if each.job.attempt == attempt], "it works on"
            held = {
                mode for (mode,) in self.sql("SELECT mode FROM v_leases WHERE run = ? AND path = ?", run, path)
            }
            assert effect == "none" or "write" in held, "G5: a half-done mutation has no lease"
        if run in self.paused:
            granted = [each for each in changes.events if each.kind == "lease.granted"]
            assert not granted, "a paused run began new work"

    def check(self, run, changes):
        self.check_talk(run, changes)
        held = self.sql("SELECT run, path, workspace FROM v_leases WHERE mode = 'write'")
        for process in self.world.running():
            job = process.job
            assert not process.writes or (job.run, job.path, job.place.root) in held, (
                "G5: a mutation has no lease"
            )

        nodes = self.sql("SELECT path, status, passed, value, type, ended_at FROM nodes WHERE run = ?", run)
        status_of = {path: status for path, status, *_ in nodes}
        self.unsettled = {key: root for key, root in self.unsettled.items() if key[0] != run}
        for path, status, passed, value, _, ended_at in nodes:
            if ended_at:
                assert self.results.setdefault((run, path), (status, passed, value)) == (
                    status,
                    passed,
                    value,
                ), "G10"
            if passed and status_of.get(f"{path}_check") in ("pending", "queued", "running", "sleeping"):
                roots = self.sql("SELECT workspace FROM v_attempts WHERE run = ? AND path = ?", run, path)
                self.unsettled[run, path] = roots[0][0]

        if changes.run and changes.run.status in ENDED:
            assert not [each for each in self.world.running() if each.job.run == run], (
                "a process outlived its run"
            )
            assert (changes.run.outcome is not None) == (status_of["done"] == "succeeded"), "G7"
            if changes.run.outcome == "success" and run not in self.excused:
                self.check_evidence(run, nodes)

    def check_saved(self, run, records):
        """What the host has in memory is what the store has, whoever changed it."""
        with self.services.store.read() as reader:
            stored, counted = reader.stored(run), reader.progress(run)
        assert rows.run_row(stored.run) == rows.run_row(records.run)
        for each in stored.instances:
            assert rows.node_row(run, each) == rows.node_row(run, records.instances.get(each.path, each))
        for each in stored.attempts:
            assert rows.attempt_row(run, each, 0) == rows.attempt_row(run, records.attempts[each.id], 0)
        unended = self.sql("SELECT count(*) FROM attempts WHERE run = ? AND ended_at IS NULL", run)
        assert [(len(stored.attempts),)] == unended
        assert counted == Counter(each.status for each in stored.instances)

    def check_evidence(self, run, nodes):
        tree, passed = self.world.revision(self.roots[run]).tree, {path for path, _, ok, *_ in nodes if ok}
        for path, _, _, _, kind, _ in nodes:
            top, *rest = path.split("/")
            counts = not rest or (len(rest) == 1 and f"{top}_merge" in passed)
            if kind == "verifier" and path in passed and counts:
                assert (path.split("/")[-1], tree) in self.world.passes, "G8: success on stale evidence"
