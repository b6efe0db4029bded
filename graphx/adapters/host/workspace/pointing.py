"""Pointing a command in a worktree at that worktree.

A path to the user's code in the command's own keys is replaced by its twin, and so is a venv that has that code
installed. The scripts that it runs are the user's files and cannot be changed. They are read, and the command
is refused if they would still reach the user's code.
"""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from msgspec.structs import replace

from graphx.adapters.host.scripts import SHELLS, ProgramCall, Scripts
from graphx.adapters.host.workspace import calls
from graphx.adapters.host.workspace.contradictions import FullPaths, PathUse
from graphx.adapters.host.workspace.disk import faults
from graphx.adapters.host.workspace.redirects import SEARCH_PATH, twin_venv
from graphx.adapters.host.workspace.site_hook import is_within
from graphx.adapters.host.workspace.twins import Twins
from graphx.adapters.host.workspace.venvs import ask, is_venv
from graphx.protocol.errors import GraphXError
from graphx.protocol.tasks import CommandTask, Job
from graphx.protocol.workspace import STAGING, Place

# A full path starts a word or follows an option, and may begin with `~` or a variable. A glob ends it.
_PATH = (
    r"""(?:(?<![\w.~})/*\\-])|(?<=-[CIL])|(?<=:-)|(?<=file://))"""
    r"""(?P<head>%s|~(?=/)|\$(?P<name>\w+)|\$\{(?P<braced>\w+)\}|(?=/[^/]))"""
    r"""(?:(?P<quote>"?)(?P<rest>(?:/(?:\\ |[^\s'"`:;,=()<>|&/*?\[{}$\\])*(?![^\s'"`:;,=()<>|&/}]))+))?"""
)
_REDIRECTED = re.compile(r""">\s*["']?\Z""")
_QUOTED = re.compile(r"""\\.|(?<!\S)#[^\n]*|'[^']*(?:'|(?P<single>\Z))|"(?:\\.|[^"\\])*(?:"|(?P<double>\Z))""")
_REST_OF_WORD = re.compile(r"""[^\s'"`:;,=()<>|&]+""")
_COMMENT = re.compile(r"^\s*(?:#|//).*", re.MULTILINE)
_ENTERS = ("cd", "pushd", "-C", "-B")
# Holds what a variable was before it was pointed at the worktree.
_AS_WRITTEN = "GRAPHX_GIVEN_"


def pointed(
    place: Place, task: CommandTask, directory: str, node: str, uses: FullPaths | None = None
) -> CommandTask:
    """`task.env` has the worktree's environment already. Raises `points_outside`.

    `uses` gathers the full paths of a worktree's commands, which must not contradict each other.
    """
    try:
        os.fsencode("".join([*task.run, *task.env.values(), task.cwd or "", task.stdin or ""]))
    except UnicodeEncodeError:
        # It cannot start, and its executor says why.
        return task
    with faults(f"point {node} at {place.root}"):
        # A merge's checks are its worktree's, and may have that worktree's path in them.
        twins = Twins(place, [place.root.removesuffix(STAGING)] if place.root.endswith(STAGING) else [])
        paths = _Paths(twins, node)
        scripts = calls.followed(task, place.root, directory)
        uses = uses or FullPaths()
        moved = _Pointer(paths, task, scripts.calls, uses).pointed(directory)
        uses.refuse_contradiction(twins)
        if moved != task:
            _refuse_missing_programs(paths, scripts)
            scripts = calls.followed(moved, place.root, directory)
        _check(paths, moved, scripts)
        return moved


def compared_with_twins(job: Job) -> set[str]:
    """The real paths in the user's checkout that a command reads on purpose."""
    assert isinstance(job.task, CommandTask)
    twins, inherited = Twins(job.place), {**os.environ, **job.task.env}
    return {
        os.path.realpath(os.path.join(call.folder, word))
        for call in calls.followed(job.task, job.place.root, job.directory).calls
        for word in calls.beside_their_twins(calls.resolved(call, inherited)[1], call.folder, twins)
    }


class _Paths:
    """Finds full paths in text, and where each has to lead."""

    def __init__(self, twins: Twins, node: str) -> None:
        self.twins, self.node = twins, node
        # A space ends a path, except inside a checkout's own root.
        spelt = (each for root in twins.roots for each in (root, root.replace(" ", "\\ ")))
        self.pattern = re.compile(_PATH % "|".join(re.escape(each) + r"(?![\w.+@~-])" for each in spelt))

    def written(self, match: re.Match[str], variables: Mapping[str, str]) -> str:
        """The path of a match, or nothing if it is none."""
        head = calls.expanded(match["head"] + "/", variables)[:-1]
        path = (head + (match["rest"] or "")).replace("\\ ", " ")
        # A variable may hold a whole command or a list.
        if head != match["head"] and re.search(r"[\s:]", head) and not os.path.lexists(head):
            return ""
        return path if path.startswith("/") and "\0" not in path else ""

    def within(self, text: str) -> list[str]:
        return [path for match in self.pattern.finditer(text) if (path := self.written(match, {}))]

    def code_at(self, path: str) -> str | None:
        """The user's code to which a path leads, if it does."""
        if is_within(os.path.normpath(path), self.twins.root):
            return None
        return next(filter(self.twins.is_code, (_located(path), os.path.realpath(path))), None)

    def in_venv(self, path: str) -> str | None:
        """The twin of a venv, or of one of its programs."""
        located = _located(path)
        link = [os.path.join(os.path.dirname(located), os.readlink(located))] if os.path.islink(located) else []
        for each in (located, *map(_located, link)):
            venv = each.rpartition("/bin/")[0] or each.removesuffix("/bin")
            if is_venv(venv) and not is_within(venv, self.twins.root):
                twin = twin_venv(self.twins, venv)
                return twin and twin + each[len(venv) :]
        return None

    def refusal(self, source: str, path: str, fix: str) -> GraphXError:
        return self.twins.refusal(self.place_of(source), path, fix)

    def place_of(self, source: str) -> str:
        name = source.removeprefix(self.twins.root + "/")
        return f"{name}, which {self.node} runs," if source else self.node


class _Pointer:
    """Rewrites one command's `run`, `env` and `cwd`."""

    def __init__(self, paths: _Paths, task: CommandTask, found: list[ProgramCall], uses: FullPaths) -> None:
        self._uses = uses
        self._paths, self._twins, self._task = paths, paths.twins, task
        self._variables = {**os.environ, **task.env}
        self._as_written: dict[str, str] = {}
        self._read: set[str] = set()
        self._destinations: set[str] = set()
        self._appended: set[str] = set()
        self._originals: set[str] = set()
        # These need not exist yet, as the command may make them first.
        self._entered = {task.cwd} if task.cwd else set[str]()
        for call in (each for each in found if not each.source):
            words = [calls.expanded(word, self._variables) for word in call.words]
            destinations = calls.destinations(words)
            self._destinations |= destinations
            if words[:1] == ["tee"] and not {"-a", "--append"}.isdisjoint(words):
                self._appended |= destinations
            self._originals |= calls.beside_their_twins(words, call.folder, self._twins)
            self._entered.update(word for before, word in pairwise(["cd", *words]) if before in _ENTERS)
            for before, word in pairwise(["", *call.prefix, *words]):
                if word not in destinations and not _is_script(before, words):
                    self._read.update(paths.within(word))

    def pointed(self, directory: str) -> CommandTask:
        task, scripts = self._task, calls.script_variables(self._task)
        if isinstance(task.run, str):
            run = self._text(task.run, is_script=True)
        else:
            run = tuple(self._argument(previous, word) for previous, word in pairwise(["", *task.run]))
        env = dict(task.env)
        for name, value in task.env.items():
            if name in scripts:
                env[name] = self._text(value, is_script=True)
            elif not SEARCH_PATH.fullmatch(name) and not name.startswith("GRAPHX_"):
                before = len(self._uses.pointed)
                env[name] = self._argument("", value)
                # A variable that the script names counts by how the script uses it.
                if re.search(rf"\$\{{?{re.escape(name)}\b", str(task.run)):
                    del self._uses.pointed[before:]
        cwd = task.cwd and (self._target(os.path.join(directory, task.cwd)) or task.cwd)
        stdin = task.stdin and (
            self._text(task.stdin, is_script=True) if calls.runs_its_input(task) else task.stdin
        )
        return replace(task, run=run, env=env | self._as_written, cwd=cwd, stdin=stdin)

    def _argument(self, previous: str, word: str) -> str:
        if _is_script(previous, self._task.run):
            return self._text(word, is_script=True)
        if calls.is_prose(previous, word):
            return word
        if word.startswith("/") and os.path.lexists(word):
            is_meant = word in self._originals or (word in self._destinations and word not in self._read)
            if is_meant and word in self._destinations:
                self._note_write(word)
            return word if is_meant else self._target(word) or word
        return self._text(word, is_script=False)

    def _text(self, text: str, *, is_script: bool) -> str:
        def replacement(match: re.Match[str]) -> str:
            path = self._paths.written(match, self._variables if is_script else {})
            # With what further variables add, as in "$TOP/$NAME".
            more = _REST_OF_WORD.match(text, match.end())
            whole = path + calls.expanded(more[0] if more else "", self._variables)
            is_delivery = whole in self._destinations or _REDIRECTED.search(
                text, match.start() - 16, match.start()
            )
            is_meant = whole in self._originals or (is_delivery and whole not in self._read)
            if path and is_meant and is_delivery:
                self._note_write(whole, appends=text[: match.start()].rstrip("\"' \t").endswith(">>"))
            target = self._target(path) if path and not is_meant else None
            name = match["name"] or match["braced"]
            if path and name in self._task.env and self._paths.code_at(self._task.env[name]):
                # The variable itself is rewritten. A use that must keep the old path gets a second one.
                if target:
                    return match[0]
                self._as_written[_AS_WRITTEN + name] = self._task.env[name]
                return f"${{{_AS_WRITTEN}{name}}}" + match[0][len(match["head"]) :]
            if not target:
                return match[0]
            return (_quoted(target, text[: match.start()]) if is_script else target) + (match["quote"] or "")

        return self._paths.pattern.sub(replacement, text)

    def _note_write(self, path: str, *, appends: bool = False) -> None:
        if "\0" not in path and not is_within(located := _located(path), self._twins.root):
            self._uses.written.append(PathUse(self._paths.node, located, appends or path in self._appended))

    def _target(self, path: str) -> str | None:
        """The path to use in the worktree, or None to leave it as written."""
        twins, ending = self._twins, "/" if path.endswith("/") else ""
        if is_within(os.path.normpath(path), twins.root):
            return None
        if twin := self._paths.in_venv(path):
            return twin + ending
        located = _located(path)
        if code := self._paths.code_at(path):
            if twins.is_left_behind(code) and twins.is_ignored(code):
                raise self._paths.refusal("", code, f"{twins.copy_fix(code)}, or name it by a relative path")
            self._uses.pointed.append(PathUse(self._paths.node, code))
            return f"{twins.root}{twins.inner(code)}{ending}"
        if (inner := twins.inner(located)) is None:
            return None
        is_to_be_made = not os.path.lexists(path) and any(is_within(path, each) for each in self._entered_new())
        is_copied = twins.is_dependency(located) and twins.of(located)
        return twins.root + inner + ending if is_to_be_made or is_copied else None

    def _entered_new(self) -> Iterator[str]:
        """What it runs or enters that is not there yet, unless that is among the user's data."""
        for path in self._entered:
            above = path
            while above.startswith("/") and not os.path.lexists(above):
                above = os.path.dirname(above)
            if above != path and self._paths.code_at(above):
                yield path


def _check(paths: _Paths, task: CommandTask, scripts: Scripts) -> None:
    twins, inherited = paths.twins, {**os.environ, **task.env}
    asked: set[tuple[str, ...]] = set()
    found = [(call, *calls.resolved(call, inherited)) for call in scripts.calls]
    originals = {
        path for call, _, words, _ in found for path in calls.beside_their_twins(words, call.folder, twins)
    }
    for call, prefix, words, given in found:
        meant = originals | calls.destinations(words)
        # A plain assignment counts where its variable is used.
        if words and words[0] not in ("echo", "printf"):
            for before, word in pairwise(["", *prefix, *words]):
                if word not in meant and not calls.is_prose(before, word) and not _is_script(before, words):
                    _refuse_code(paths, call.source, word)
                    # From another directory, a relative path may lead into the checkout too.
                    beyond = os.path.join(call.folder, word)
                    if (
                        word not in ("cd", ".")
                        and not is_within(call.folder, twins.root)
                        and os.path.exists(beyond)
                    ):
                        _refuse_code(paths, call.source, beyond, "stay in the worktree, where commands start")
        python = calls.python_of(words, call.folder, given.get("PATH", os.defpath))
        if calls.installs_project(words, call.folder):
            _refuse_install(
                paths, call, calls.install_target(prefix, words, call.folder, given) or "".join(python[:1])
            )
        has_hook = twins.hook_folder in given.get("PYTHONPATH", "") and {"-I", "-E"}.isdisjoint(python)
        question = (*python, *(given.get(name, "") for name in ("PYTHONPATH", "PYTHONUSERBASE", "HOME")))
        if python and not has_hook and question not in asked:
            asked.add(question)
            _refuse_imports(paths, call, python, given)
    # In another language there is no telling a delivery from a test, so only a verifier's script is judged.
    for path in () if task.wants_stdout else sorted(scripts.unread):
        _refuse_code(paths, path, _COMMENT.sub("", calls.script_at(path)))


def _refuse_missing_programs(paths: _Paths, scripts: Scripts) -> None:
    """As in `cd CHECKOUT && .venv/bin/pytest`, which would find no venv once it is pointed at the worktree."""
    for call in scripts.calls:
        if call.words and re.match(r"[^/]+/", call.words[0]) and paths.code_at(call.folder):
            program = _located(f"{call.folder}/{call.words[0]}")
            if paths.twins.is_left_behind(program) and paths.twins.is_dependency(program):
                raise paths.refusal(call.source, program, "call it by its full path, or by its name from PATH")


def _refuse_code(paths: _Paths, source: str, text: str, fix: str = "name it by a relative path") -> None:
    for path in paths.within(text):
        if code := paths.code_at(path):
            copy = f", and {paths.twins.copy_fix(code)}" if paths.twins.is_ignored(code) else ""
            raise paths.refusal(source, path, fix + copy)


def _refuse_install(paths: _Paths, call: ProgramCall, target: str) -> None:
    """The user's own venv would import from the worktree, and break when that is removed."""
    is_layer = is_within(os.path.normpath(target), paths.twins.folder)
    if target and not is_layer and paths.in_venv(target):
        command = " ".join([*call.prefix, *call.words])
        raise GraphXError(
            "points_outside",
            f"{paths.place_of(call.source)} has `{command}`, "
            f"which would make {target} import from the worktree and not from your checkout",
            "activate that venv before the run and call its programs by name, "
            "or move the command to the node's `run`, where the worktree's own venv is used",
        )


def _refuse_imports(paths: _Paths, call: ProgramCall, python: list[str], variables: Mapping[str, str]) -> None:
    """Ask a Python that starts without the site hook where it imports from."""
    *_, imports = ask(python, variables, call.folder if os.path.isdir(call.folder) else paths.twins.root)
    if code := next(filter(None, map(paths.code_at, paths.within(imports))), None):
        command = " ".join([*call.prefix, *call.words[:2]])
        raise paths.twins.refusal(
            f"{paths.place_of(call.source)} has `{command}`, where the editable install in {python[0]}",
            code,
            "call it as `python` from an active venv, or drop -I, -E and `env -i` and add to PYTHONPATH "
            "without replacing it, as in `PYTHONPATH=tests:$PYTHONPATH`",
        )


def _is_script(previous: str, words: Sequence[str]) -> bool:
    """Whether the argument after `previous` is the text of `sh -c`."""
    follows_option = re.fullmatch(r"-[a-z]*c", previous)
    return bool(follows_option) and not SHELLS.isdisjoint(map(os.path.basename, words))


def _located(path: str) -> str:
    """Its real path, but for a link at its end."""
    folder, name = os.path.split(path)
    return os.path.normpath(os.path.join(os.path.realpath(folder), name))


def _quoted(path: str, before: str) -> str:
    """A path as a shell script must have it after the text `before`."""
    if shlex.quote(path) == path:
        return path
    *_, last = None, *_QUOTED.finditer(before)
    if last and last["single"] is not None:
        return path.replace("'", "'\\''")
    if last and last["double"] is not None:
        return re.sub(r'[$`"\\]', r"\\\g<0>", path)
    return shlex.quote(path)
