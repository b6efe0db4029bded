"""Reading a git remote and adding to it. Nothing here forces a push or moves a local branch."""

import os
import random
import time
from collections.abc import Iterable
from contextlib import suppress
from tempfile import TemporaryDirectory

from graphx.adapters.host.publishing.programs import Reply, call
from graphx.adapters.host.workspace.repository import Repository
from graphx.protocol.branches import Branch
from graphx.protocol.errors import GraphXError
from graphx.protocol.limits import REMOTE_SECONDS
from graphx.protocol.receipts import NOTES_REF

_WITHOUT_HOOKS = ("-c", f"core.hooksPath={os.devnull}")
_ONLY_OBJECTS = (
    "--refmap=", "--no-write-fetch-head", "--no-tags", "--no-prune", "--no-recurse-submodules", "--no-auto-gc",
)  # fmt: skip
# Each round is lost only to another note that got there first.
_NOTE_ROUNDS = 20


class GitRemote:
    def __init__(self, repository: Repository, name: str, *, pushing: bool = True) -> None:
        self._repository, self.name = repository, name
        fetched = self._git("remote", "get-url", "--", name)
        self.url = self._git("remote", "get-url", "--push", "--", name) if pushing else fetched
        # By its name, its other settings apply too.
        self._address = name if self.url == fetched else self.url

    def refs(self, *wanted: str) -> dict[str, str]:
        """The commit of each that exists. For `HEAD`, the name of its branch."""
        lines = self._ask("ls-remote", "--symref", "--", self._address, *wanted).splitlines()
        pairs = (line.split("\t") for line in lines if line.startswith("ref: ") == line.endswith("\tHEAD"))
        return {ref: value.removeprefix("ref: refs/heads/") for value, ref in pairs if ref in wanted}

    def listed(self, *, only_branches: bool) -> dict[str, str]:
        """The object of each ref."""
        lines = self._ask(
            "ls-remote", *(["--heads"] if only_branches else []), "--", self._address
        ).splitlines()
        return {ref: value for value, _, ref in (line.partition("\t") for line in lines)}

    def try_to_fetch(self, refs: Iterable[str]) -> None:
        """For a caller that takes what is not here to be unpublished."""
        with suppress(GraphXError):
            self._fetch(*refs)

    def tip_of(self, branch: Branch) -> str:
        """Where the branch is there, if anywhere. Raises if it holds other work, or another's name."""
        if not (tip := self._fetched(branch.ref)):
            return ""
        ours, is_ancestor = branch.commit or branch.base, self.is_ancestor
        if branch.commit and is_ancestor(ours, tip):
            return tip
        if is_ancestor(tip, ours) and (branch.is_continued or not is_ancestor(tip, branch.base)):
            return tip
        fault = "has commits that this one lacks" if branch.is_continued else "already exists"
        cause = f"the branch {branch.name} on the remote {self.name} {fault}"
        base = f"--base {self.name}/{branch.name}"
        fix = "give another name with `--branch`" + ("" if branch.commit else f", or fetch it and add `{base}`")
        raise GraphXError("branch_taken", cause, fix)

    def is_ancestor(self, one: str, other: str) -> bool:
        return not self._repository.git.run("merge-base", "--is-ancestor", "--", one, other, allow=[1, 128])[0]

    def push_arguments(self, source: str, ref: str) -> tuple[str, ...]:
        """That one ref, whatever the user's settings would add to a push."""
        alone = ("--no-follow-tags", "--recurse-submodules=no")
        return ("-c", f"remote.{self.name}.mirror=false", "push", *alone, "--", self.name, f"{source}:{ref}")

    def push_without_hooks(self, commit: str, ref: str, seconds: float = REMOTE_SECONDS) -> Reply:
        arguments = self.push_arguments(commit, ref)
        return call(self._repository.root, "git", *_WITHOUT_HOOKS, *arguments, seconds=seconds)

    def send_note(self, commit: str, *, replaces: bool = False) -> None:
        """Add one note on top of the remote's. The local ref also has the receipts of unpublished work."""
        note, tip = self._git("notes", f"--ref={NOTES_REF}", "list", commit), self._fetched(NOTES_REF)
        for _ in range(_NOTE_ROUNDS):
            # Git spreads many notes over folders, and finds one at any depth.
            listed = map(str.split, self._git("ls-tree", "-r", tip).splitlines() if tip else ())
            there = {path: blob for _, _, blob, path, *_ in listed if path.replace("/", "") == commit}
            if there and (not replaces or set(there.values()) == {note}):
                return
            reply = self.push_without_hooks(self._with_note(tip, commit, note, there), NOTES_REF)
            if not reply.code:
                return
            time.sleep(random.uniform(0, 0.3))
            if tip == (tip := self._fetched(NOTES_REF)):
                raise GraphXError("push_failed", reply.complaint)
        raise GraphXError("push_failed", f"others kept moving {NOTES_REF}")

    def _with_note(self, tip: str, commit: str, note: str, replaced: Iterable[str]) -> str:
        git = self._repository.git
        entries = [*(f"0 {note}\t{path}\n" for path in replaced), f"100644 {note}\t{commit}\n"]
        with TemporaryDirectory() as folder:
            indexed = git.with_variables({"GIT_INDEX_FILE": f"{folder}/index"})
            # The user's settings for an index are about their own files.
            alone = ("-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false", *_WITHOUT_HOOKS)
            indexed(*alone, "read-tree", tip or "--empty")
            indexed(*alone, "update-index", "--index-info", stdin="".join(entries).encode())
            tree = indexed(*alone, "write-tree", "--missing-ok").strip()
        # A server may accept only known addresses, and it has accepted this one.
        who = self._git("rev-list", "--no-walk", "--no-commit-header", "--format=%cn%n%ce", commit)
        name, _, email = who.partition("\n")
        identity = {
            f"GIT_{role}_{part}": value
            for role in ("AUTHOR", "COMMITTER")
            for part, value in (("NAME", name), ("EMAIL", email))
        }
        parents, message = ("-p", tip) if tip else (), f"Add the receipt of {commit}"
        return git.with_variables(identity)("commit-tree", *parents, "-m", message, tree).decode().strip()

    def _fetched(self, ref: str) -> str:
        """The commit of a ref there, which is then here too."""
        tip = self.refs(ref).get(ref, "")
        if tip and self._repository.git.run("cat-file", "-e", tip, allow=[1, 128])[0]:
            self._fetch(ref)
        return tip

    def _fetch(self, *refs: str) -> None:
        self._ask("fetch", "--quiet", *_ONLY_OBJECTS, "--", self._address, *refs)

    def _ask(self, *arguments: str) -> str:
        reply = call(self._repository.root, "git", *_WITHOUT_HOOKS, *arguments)
        if reply.code:
            cause = f"git cannot read the remote {self.name}: {reply.complaint}"
            raise GraphXError("remote_unreachable", cause, "see that `git push` works without a prompt")
        return reply.output

    def _git(self, *arguments: str) -> str:
        return os.fsdecode(self._repository.git(*arguments)).strip()
