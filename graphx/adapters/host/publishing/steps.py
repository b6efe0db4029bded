"""The executions that push a branch and open its pull request."""

import os
import shutil
import threading
from abc import ABC, abstractmethod
from contextlib import suppress
from functools import partial

from graphx.adapters.host.durable import write_durably
from graphx.adapters.host.processes import stop_attempt
from graphx.adapters.host.publishing.bases import published_commits
from graphx.adapters.host.publishing.github import GitHub, PullRequest, address_in
from graphx.adapters.host.publishing.leaks import find_leak
from graphx.adapters.host.publishing.planning import remotes_for
from graphx.adapters.host.publishing.programs import Reply, call
from graphx.adapters.host.publishing.remotes import GitRemote
from graphx.adapters.host.publishing.tokens import stored_tokens
from graphx.adapters.host.workspace.branch_checkouts import switch_to
from graphx.adapters.host.workspace.branches import unlock_ref
from graphx.adapters.host.workspace.disk import faults, locked, read_if_present, shown
from graphx.adapters.host.workspace.executor import WorkspaceExecution
from graphx.adapters.host.workspace.git import Stopper
from graphx.adapters.host.workspace.hooks import InstalledHooks
from graphx.adapters.host.workspace.ignored import written_by_agents
from graphx.adapters.host.workspace.repository import Repository, repository_at
from graphx.adapters.host.workspace.snapshots import GitWorkspaces
from graphx.adapters.host.workspace.worktrees import make_checkout
from graphx.protocol.branches import GH_TOKENS
from graphx.protocol.errors import GraphXError, joined
from graphx.protocol.execution import Ending, Failed, Lost, Presence, Returned, Stopped
from graphx.protocol.limits import PUSH_SECONDS, REMOTE_SECONDS
from graphx.protocol.tasks import Job, PullRequestTask, PushTask
from graphx.protocol.values import Failure
from graphx.protocol.workspace import staging_of


class _Step[T: PushTask | PullRequestTask](WorkspaceExecution[T], ABC):
    def __init__(self, workspaces: GitWorkspaces, job: Job) -> None:
        super().__init__(workspaces, job)
        self._branch, self._commit = self._task.branch, self._task.branch.at
        self._stopper, self._working = Stopper(job.attempt), threading.Lock()
        # Written just before it acts.
        self._begun = os.fsencode(job.files) + b".begun"

    def probe(self) -> Presence:
        return "running"

    def collect(self) -> Ending:
        with self._working:
            # A git or a gh that outlived its host may yet finish. Once it is gone, looking tells the truth.
            if not stop_attempt(self._job.attempt, linger=REMOTE_SECONDS):
                return Lost("a program that an earlier host started cannot be stopped")
            try:
                with faults(f"publish the branch {self._branch.name}"), self._stopper.watching():
                    return self._act()
            except GraphXError as error:
                if self._stopper.is_stopped:
                    return Stopped()
                again = f"the work is on the branch; finish with `graphx rerun {self._job.run}"
                if error.code == "branch_taken":
                    return Failed(Failure(error.code, joined(error.cause, f"{again} --branch NAME`")))
                return Failed(Failure(error.code, joined(error.message, f"{again}`")))

    def stop(self) -> bool:
        is_quiet = self._stopper.stop()
        with self._working:
            return is_quiet

    @abstractmethod
    def _act(self) -> Ending: ...

    @property
    def _repository(self) -> Repository:
        return repository_at(os.fsencode(self._job.place.origin))

    @property
    def _remote(self) -> GitRemote:
        assert self._branch.remote
        return GitRemote(self._repository, self._branch.remote.name)

    @property
    def _github(self) -> GitHub:
        return GitHub(self._repository.root, self._branch)

    def _own_among(self, listed: list[PullRequest] | None) -> PullRequest | None:
        """A closed one may be from earlier work on a branch of the same name."""
        for each in sorted(listed or (), key=lambda each: not each.is_open):
            if each.is_open or each.head_ref_oid in ("", self._commit):
                return each
            if self._branch.mark in each.body or each.url == self._branch.url:
                if self._remote.is_ancestor(each.head_ref_oid, self._commit):
                    cause = f"{each.url} is {each.state.lower()}, and lacks the commit {self._commit[:12]}"
                    raise GraphXError("branch_taken", cause)
                return each
        return None


class PushExecution(_Step[PushTask]):
    def _act(self) -> Ending:
        remote = self._remote
        tracking = f"refs/remotes/{remote.name}/{self._branch.name}"
        self._workspaces.remove_staging(self._job.place)
        unlock_ref(self._repository.common + b"/" + os.fsencode(tracking), self._commit, self._begun)
        if self._is_due(remote):
            if refusal := self._refusal_of_secrets():
                return refusal
            write_durably(self._begun, b"")
            reply = self._push(remote, tracking)
            self._log(reply.text)
            # The answer may have been lost, and not the push.
            if reply.code and not self._has_arrived(remote):
                cause = f"git could not push {self._branch.name} to {remote.name}: {reply.complaint}"
                raise GraphXError("push_failed", cause)
        problem = ""
        try:
            remote.send_note(self._commit)
        except GraphXError as error:
            self._stopper.check()
            problem = error.cause
            self._log(f"The receipt's note did not reach {remote.name}: {problem}\n")
        return Returned({"remote": remote.name, "noteError": problem})

    def _log(self, text: str) -> None:
        with open(self._job.log, "a", encoding="utf-8") as log:
            log.write(text)

    def _is_due(self, remote: GitRemote) -> bool:
        """A branch that was deleted when its pull request was merged or closed stays deleted."""
        if remote.is_ancestor(self._commit, remote.tip_of(self._branch)):
            return False
        found = self._own_among(self._github.listed())
        return found is None or found.is_open

    def _refusal_of_secrets(self) -> Failed | None:
        repository, branch = self._repository, self._branch
        secrets = {name: value for name in self._task.secrets if (value := os.getenv(name))} | stored_tokens()
        if not secrets:
            return None
        # A declared secret may be a common word, and a name that the user gave is theirs to publish.
        for name, value in secrets.items():
            if value in branch.name and (name in GH_TOKENS or name not in self._task.secrets):
                cause = f"nothing was pushed, as the branch's name holds the value of {name}"
                fix = f"finish with `graphx rerun {self._job.run} --branch NAME`"
                return Failed(Failure("push_failed", joined(cause, fix)))
        folder, check = os.path.dirname(self._job.files), self._stopper.check
        published = published_commits(repository, remotes_for(repository, branch), branch)
        search = partial(find_leak, repository, secrets, published=published, folder=folder, check=check)
        if not (leak := search(self._commit)):
            return None
        cause = f"nothing was pushed, as {leak}"
        if search(branch.base):
            fix = "the run began on that commit, so start a new run from a `--base` that does not have it"
            return Failed(Failure("push_failed", joined(cause, fix)))
        fix = (
            f"in {self._job.place.root}, run `git reset {branch.base[:12]}`, which undoes any commits and "
            f"keeps the files, and take it out of those; then `graphx rerun {self._job.run}` makes the "
            "branch anew and pushes it"
        )
        return Failed(Failure("secret_in_work", joined(cause, fix)))

    def _has_arrived(self, remote: GitRemote) -> bool:
        self._stopper.check()
        with suppress(GraphXError):
            return self._commit in remote.refs(self._branch.ref).values()
        return False

    def _push(self, remote: GitRemote, tracking: str) -> Reply:
        users, hooks, ref = self._repository, InstalledHooks.of(self._repository), self._branch.ref
        hook = read_if_present(hooks.folder + b"/pre-push") if hooks.has(b"pre-push") else None
        # Git LFS uploads from that hook, which a repository lacks until it has had its first such file.
        uploads = b"lfs" not in (hook or b"") and os.path.isdir(users.common + b"/lfs/objects")
        uploads = uploads and shutil.which("git-lfs")
        if hook is None and not uploads:
            return remote.push_without_hooks(self._commit, ref, PUSH_SECONDS)
        # The hook is about the files that are pushed, and may write where it runs. So it gets a checkout.
        place = staging_of(self._job.place)
        try:
            checkout, variables = self._check_out(hooks), self._workspaces.environment(place)
            git = partial(call, checkout.root, "git", seconds=PUSH_SECONDS, variables=variables)
            if uploads and (reply := git("lfs", "push", remote.name, self._branch.name)).code:
                return reply
            # Hooks expect a branch's name. Nothing else can move this copy of it.
            reply = git(*remote.push_arguments(ref, ref))
            if not (reply.code or checkout.git.run("show-ref", "--quiet", tracking, allow=[1])[0]):
                write_durably(self._begun, b"")
                users.git("update-ref", "-m", "update by push", tracking, self._commit, allow=[128])
            return reply
        finally:
            self._stopper.end_processes()
            with suppress(GraphXError):
                self._workspaces.remove_staging(self._job.place)

    def _check_out(self, hooks: InstalledHooks) -> Repository:
        """With the user's settings and hooks, whatever an agent did to those of the run's worktree."""
        place, before = self._job.place, self._job.before
        assert before
        with self._workspaces.open(place, "push from") as objects, locked(self._begun + b".lock") as lock:
            make_checkout(
                self._workspaces,
                objects,
                place.checkout,
                staging_of(place),
                objects.snapshot(before.tree),
                directory=place.origin,
                copy=hooks.ignored_needs(os.fsencode(place.root)),
                lock=lock,
                commit=self._commit,
                ignored_from=place,
                leave_out={
                    *written_by_agents(objects, place),
                    *self._workspaces.patched_by_agents(objects, place),
                },
            )
        checkout = repository_at(os.fsencode(staging_of(place).root))
        switch_to(checkout, self._branch, self._commit)
        # A commit hook may have fixed files.
        checkout.git("read-tree", "--reset", "-u", "--no-recurse-submodules", self._commit)
        return checkout


class PullRequestExecution(_Step[PullRequestTask]):
    def _act(self) -> Ending:
        printed = f"{self._job.files}.printed"
        if url := address_in(shown(read_if_present(os.fsencode(printed)))):
            return Returned({"url": url})
        if ending := self._look():
            return ending
        write_durably(self._begun, b"")
        # If an earlier request is still on its way, GitHub refuses one of the two.
        reply = self._github.create(self._task.body, printed)
        if url := None if reply.code else address_in(reply.output):
            return Returned({"url": url})
        self._stopper.check()
        if ending := self._look(was_refused=reply.code > 0):
            return ending
        raise GraphXError("gh_failed", f"gh did not open the pull request: {reply.complaint}")

    def _look(self, *, was_refused: bool = False) -> Ending | None:
        """None if there is no pull request yet. Once gh may have asked for one, only an answer proves that."""
        may_exist = os.path.exists(self._begun)
        doubt = "gh may have opened the pull request, and cannot tell; `retry` looks before it opens one"
        try:
            listed = self._github.listed()
        except GraphXError as error:
            if not may_exist or self._stopper.is_stopped:
                raise
            return Lost(f"{doubt}. {error.cause}")
        found = self._own_among(listed)
        if url := found.url if found else self._branch.url:
            return Returned({"url": url})
        return Lost(doubt) if listed is None and may_exist and not was_refused else None
