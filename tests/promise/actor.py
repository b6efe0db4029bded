"""What the nodes run, and how files are edited from outside. Each act adds one entry to the ledger.

Every edit adds or removes lines that occur nowhere else, so a set of `file:line` is both the exact content of a
tree and the list of the edits in it. This file starts once for each node, so it imports next to nothing.
"""

import os
import sys

PACKAGE = "src/app"
BUNDLE = "dist/bundle"


def lines_in(folder):
    names = [name for name in os.listdir(folder) if name != "__pycache__"]
    return {f"{name}:{line}" for name in names for line in _read(f"{folder}/{name}")}


def files_of(place):
    return lines_in(f"{place}/{PACKAGE}")


def faults_in(lines):
    """The lines that fail a check: each broken one, and all claims but one."""
    claims = sorted(line for line in lines if line.endswith("_claim"))
    return {line for line in lines if line.endswith("_broken")} | set(claims[1:])


def entries():
    """The ledger is Python, since importing `json` would double the time that a node takes."""
    return [eval(line) for line in _read(os.environ["LEDGER"])]


def note(act, who, place, **facts):
    entry = {"act": act, "who": who, "place": place, "files": files_of(place), **facts}
    with open(os.environ["LEDGER"], "ab", buffering=0) as ledger:
        ledger.write(f"{entry!r}\n".encode())


def change(act, who, place, how, file, **facts):
    """Add a line to `file`. It is `good`, `broken` or a `claim`; or a `mend`, which also removes the faults."""
    line = f"{file}:at_{len(_read(os.environ['LEDGER']))}_{who.replace('#', '_')}_{how}"
    added, removed = {line}, faults_in(files_of(place)) if how == "mend" else set()
    if how == "delete":
        added, removed = set(), {each for each in files_of(place) if each.startswith(f"{file}:")}
    note(act, who, place, added=added, removed=removed, **facts)
    wanted = sorted(files_of(place) - removed) + sorted(added)
    for name in {each.split(":")[0] for each in added | removed}:
        path = f"{place}/{PACKAGE}/{name}"
        if lines := [each.split(":")[1] for each in wanted if each.startswith(f"{name}:")]:
            _write(path, lines)
        else:
            os.remove(path)


def meddle(where, how, file, during=None):
    """Edit the checkout from outside, or the worktree that was edited last.

    `file` is a name, or `new`, or `edited` for the last by name, which is usually a node's.
    """
    # Not from a variable of its own, which GraphX would point at the worktree.
    checkout = os.path.join(os.path.dirname(os.environ["LEDGER"]), "checkout")
    places = [each["place"] for each in entries() if each["act"] == "edit" and each["place"] != checkout]
    worktrees = [place for place in places if where == "worktree" and os.path.isdir(f"{place}/{PACKAGE}")]
    place = worktrees[-1] if worktrees else checkout
    if how == "delete":
        place = checkout
    if file == "edited":
        file = max(line.split(":")[0] for line in files_of(place))
    elif file == "new":
        file = f"new{len(entries())}.txt"
    change("outside", "user", place, how, file, during=during)


def _read(path):
    with open(path) as file:
        return file.read().splitlines()


def _write(path, lines):
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "w") as file:
        file.writelines(f"{line}\n" for line in lines)


def edit(who, how, file):
    change("edit", who, os.getcwd(), how, file)


def check(who, finds, leaves):
    place = os.getcwd()
    folder = os.path.dirname(__import__("app").__file__) if finds == "import" else f"{place}/{PACKAGE}"
    saw = lines_in(folder)
    passed = not faults_in(saw)
    note("check", who, place, saw=saw, folder=folder, passed=passed)
    if leaves == "report":
        _write(f"{place}/reports/{who}.xml", [os.urandom(8).hex()])
    return 0 if passed else 1


def look(who):
    note("look", who, os.getcwd())


def build(who):
    note("build", who, os.getcwd())
    _write(BUNDLE, sorted(files_of(".")))


def ship(who):
    note("ship", who, os.getcwd(), bundle=set(_read(BUNDLE)) if os.path.exists(BUNDLE) else None)


def pause(meddling):
    """A read-only function, under which the files change: GraphX meets that change between two steps."""
    if not os.path.exists(done := f"{os.environ['LEDGER']}.{meddling['node']}"):
        _write(done, [])
        meddle(*meddling["edit"])


def main(act, who, *arguments):
    """`MEDDLING` has the user edit a file during one execution of this node, before or after it reads."""
    execution, moment, *outside_edit = os.environ.get("MEDDLING", "0 never").split()
    is_due = moment != "never" and int(execution) == 1 + sum(each["who"] == who for each in entries())
    if is_due and moment == "before":
        meddle(*outside_edit, during=act)
    code = {"edit": edit, "check": check, "look": look, "build": build, "ship": ship}[act](who, *arguments)
    if is_due and moment == "after":
        meddle(*outside_edit, during=act)
    return code


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
