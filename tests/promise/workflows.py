"""Random workflows. In each graph, a node waits for the checks and approvals that are written before it."""

import itertools
import json
import sys

from tests.promise import actor

NEVER, LATER_ROUNDS = "inputs.unwanted", "round > 1"


def is_optional(node):
    return node.get("when") in (NEVER, LATER_ROUNDS)


def save(workflow, file):
    nodes = dict(workflow["nodes"])
    for name, node in nodes.items():
        if "uses" in node:
            nodes[name] = node | {"uses": save(node["uses"], file.with_stem(name))}
    file.write_text(json.dumps(workflow | {"nodes": nodes}, indent=1))
    return str(file)


def draw_outside_edit(rng):
    """The arguments of `actor.meddle`."""
    where = rng.choice(["checkout", "worktree"])
    how = rng.choice(["good"] * 6 + ["broken"] * 2 + ["delete"] * 2)
    return where, how, rng.choice(["old.txt", "edited"] if how == "delete" else ["user.txt", "user.txt", "new"])


class Author:
    """Draws one workflow. In a `calm` one no file is edited from outside and no edit is faulty."""

    def __init__(self, rng, *, calm, imports):
        self.rng, self.calm, self.imports = rng, calm, imports
        self.numbers = itertools.count(1)
        self.in_map = self.in_parallel = False

    def workflow(self):
        steps = self.some(0.1, self.ask)
        for _ in range(self.rng.choice([1, 1, 2])):
            steps += self.subworkflow() if self.chance(0.15) else self.stage()
        ships = self.chance(0.7)
        steps += self.some(0.5 * ships, self.build) + self.guards() + self.some(ships, self.ship)
        return self.document(steps + self.some(0.15, self.work) + self.some(0.2, self.pause))

    def document(self, steps):
        inputs = {name: {"type": "boolean", "default": name == "wanted"} for name in ("wanted", "unwanted")}
        nodes = self.chain(steps + self.node("done", type="terminal", outcome="success"))
        return {"version": 1, "name": "drawn", "inputs": inputs, "nodes": nodes}

    def chain(self, steps):
        """Make each step wait for the one before, in one of the ways that an author might."""
        nodes = dict(steps)
        # What the next step has to wait for, and the last such nodes that are sure to run.
        last, last_certain = [], []
        for name, node in steps:
            previous = nodes[last[0]] if last else {}
            is_guard = node["type"] in ("verifier", "approval")
            is_guarded = node["type"] == "terminal" or name.startswith("ship")
            is_certain = not is_optional(node)
            is_plain = len(last) == 1 and last == last_certain and "when" not in node
            kinds = {previous.get("type"), node["type"]}
            if not last:
                pass
            elif is_guard and is_optional(previous) and self.chance(0.2):
                node["needs"], is_certain = last, False
            elif last != last_certain:
                node["after"] = last + last_certain if is_guarded else last
            elif (
                is_plain
                and kinds == {"verifier", "approval"}
                and "settles" not in previous
                and self.chance(0.3)
            ):
                # Side by side.
                node |= {key: previous[key] for key in ("needs", "after") if key in previous}
                last = last_certain = [*last, name]
                continue
            elif is_plain and last[0].startswith("edit") and node["type"] == "verifier" and self.chance(0.3):
                node["settles"] = last[0]
            elif is_plain and last[0].startswith("check") and node["type"] == "command" and self.chance(0.1):
                node["stdin"] = f"{{{{ {last[0]}.log }}}}"
            else:
                node[self.rng.choice(["needs", "needs", "after"])] = last
            last, last_certain = [name], [name] if is_certain else last_certain
        return nodes

    def stage(self):
        return self.rng.choice([self.work, self.work, self.loop, self.worktree, self.worktree, self.map])()

    def subworkflow(self):
        """`uses` holds the document itself until `save` gives it a file."""
        return self.node("workflow", type="workflow", uses=self.document(self.stage()))

    def work(self):
        return self.edit() + self.guards()

    def guards(self):
        """Checks and approvals in any order, among optional nodes and moments for an outside edit."""
        odds = {self.check: 0.6, self.ask: 0.45, self.pause: 0.3, self.look: 0.15}
        groups = [self.optional(0.12, self.some(chance, draw)) for draw, chance in odds.items()]
        groups.append(self.optional(1, self.some(0.3, self.edit)))
        self.rng.shuffle(groups)
        return [step for group in groups for step in group]

    def loop(self):
        if self.chance(0.15):
            body = self.worktree()
        else:
            body = (
                self.edit("mend") if self.chance(0.6) else self.edit("{{ 'broken' if round == 1 else 'mend' }}")
            )
            if self.chance(0.5):
                body[0][1]["when"] = LATER_ROUNDS
            body += self.rng.choice([self.check, self.check, self.ask])() + self.some(0.3, self.guards)
        return self.node("loop", type="loop", max=3, nodes=self.chain(body))

    def worktree(self):
        body = self.edit() + self.some(0.6, self.check) + self.some(0.6, self.guards)
        if self.chance(0.15):
            body += self.node("loop", type="loop", max=2, nodes=self.chain(self.edit("mend") + self.check()))
        body += self.some(0.1, self.ship)
        copy = {"copy": [".venv"]} if self.chance(0.2) else {}
        steps = self.node("worktree", type="worktree", nodes=self.chain(body), **copy)
        commit = {"commit": "Land the work"} if self.chance(0.5) else {}
        merge = self.node("merge", type="merge", **{"from": steps[0][0]}, **commit)
        return steps + self.some(0.25, self.ask) + self.some(0.25, self.pause) + merge

    def map(self):
        """Nodes of a parallel map meet no outside edit while they run: it could fall within another's edit."""
        self.in_map, self.in_parallel = True, self.chance(0.7)
        width = 2 if self.in_parallel else 1
        body = self.chain(self.worktree() + self.some(0.3, self.look))
        self.in_map = self.in_parallel = False
        return self.node("map", type="map", over=[0, 1], maxParallel=width, nodes=body)

    def edit(self, how=None):
        faulty = ["claim"] * 5 if self.in_map else ["broken"]
        how = how or self.rng.choice(["good"] * 8 + faulty * (not self.calm))
        is_shared = not self.calm and not self.in_parallel and self.chance(0.15)
        file = "shared.txt" if is_shared else f"work{next(self.numbers)}{self.item()}.txt"
        return self.command("edit", how, file)

    def check(self):
        finds = "import" if self.imports else "path"
        leaves = self.rng.choice(["report", "nothing", "nothing"])
        return self.command("check", finds, leaves, type="verifier", **self.meddling(0.25))

    def ask(self):
        return self.node("ask", type="approval", prompt="Go on?")

    def look(self):
        retry = {"retry": {"maxAttempts": 2, "on": ["undeclared_mutation"]}} if self.chance(0.5) else {}
        return self.command("look", sideEffect="none", **retry, **self.meddling(0.5))

    def pause(self):
        if self.calm or self.in_parallel:
            return []
        arguments = {"meddling": {"node": next(self.numbers), "edit": list(draw_outside_edit(self.rng))}}
        call = f"{actor.__name__}:pause"
        return self.node("pause", type="function", sideEffect="none", call=call, **{"with": arguments})

    def build(self):
        return self.command("build")

    def ship(self):
        return self.command("ship", sideEffect="external")

    def meddling(self, chance):
        if self.calm or self.in_parallel or not self.chance(chance):
            return {}
        moment = [self.rng.choice("112"), self.rng.choice(["before", "after"])]
        return {"env": {"MEDDLING": " ".join([*moment, *draw_outside_edit(self.rng)])}}

    def command(self, act, *arguments, **keys):
        [(name, node)] = self.node(act, **{"type": "command"} | keys)
        python = ["python"] if "import" in arguments else [sys.executable, "-I", "-S"]
        node["run"] = [*python, actor.__file__, act, name + self.item(), *arguments]
        return [(name, node)]

    def node(self, kind, **keys):
        return [(f"{kind}{next(self.numbers)}", keys)]

    def item(self):
        return "#{{ index }}" if self.in_map else ""

    def optional(self, chance, steps):
        if steps and self.chance(chance):
            steps[0][1]["when"] = self.rng.choice([NEVER, NEVER, "inputs.wanted"])
        return steps

    def some(self, chance, draw):
        return draw() if self.chance(chance) else []

    def chance(self, chance):
        return self.rng.random() < chance
