"""Staying with a run until it ends or needs a person."""

import contextlib
import os
import signal
from collections.abc import Generator
from typing import NoReturn

import click

from graphx.application.committer import Committer
from graphx.application.deciding import decide
from graphx.application.following import can_detach, ensure_host, follow, is_at_rest, read_run, wait_until
from graphx.application.reporting import report
from graphx.application.services import Services
from graphx.interfaces.cli import asking, exits, output
from graphx.interfaces.cli.live import LiveView
from graphx.interfaces.cli.progress import PlainView, View
from graphx.interfaces.cli.reports import print_report
from graphx.interfaces.showing.text import one_line
from graphx.protocol.decisions import Cancel
from graphx.protocol.errors import GraphXError

# How long a process that has been told to go waits for its view to give the terminal back.
_LAST_WORDS = 1.0


class _Signalled(BaseException):
    def __init__(self, number: int) -> None:
        self.number = number


def detach_run(services: Services, run: str, as_json: bool) -> None:
    """Let the run go on in the background, and print its report."""
    ensure_host(services, run)
    print_report(services, run, as_json)


def follow_run(services: Services, run: str, as_json: bool, committer: Committer | None = None) -> NoReturn:
    """Show the run's progress, print its report, and exit with its code. `committer` is `start_run`'s."""
    output.reserve_stdout()
    try:
        with _leaving_on_signals(run):
            _Follower(services, run, committer).stay(asks=not as_json)
    except GraphXError as error:
        raise exits.Fault(error.code, error.message) from error
    try:
        shown = print_report(services, run, as_json)
    except output.ClosedPipe:
        shown = report(services, run, brief=True)
    click.get_current_context().exit(exits.code_of_run(shown))


class _Follower:
    def __init__(self, services: Services, run: str, committer: Committer | None) -> None:
        self._services, self._run, self._committer = services, read_run(services, run), committer
        # Whoever only looks in on a run that another process hosts can walk away from it.
        self._is_guest = committer is None
        memo = self._run.memo
        # Functions run in this process, so it goes where a detached host would be.
        with contextlib.suppress(OSError):
            os.chdir(memo.directory())

    def stay(self, *, asks: bool) -> None:
        services, run = self._services, self._run.id
        self._follow()
        while asks and can_detach(self._run) and asking.can_ask():
            try:
                if not asking.ask(services, run):
                    return
            except KeyboardInterrupt:
                output.note("")
                if self._is_guest:
                    raise
                decide(services, run, Cancel())
                asks = False
            self._follow()

    def _follow(self) -> None:
        services, run = self._services, self._run.id
        committer, self._committer = self._committer, None
        self._is_guest = self._is_guest and services.hosts.pid(run) is not None
        with services.store.read() as reader:
            after = reader.last_event(run)

        def on_interrupt() -> None:
            if self._is_guest:
                raise KeyboardInterrupt
            view.announce("Cancelling. Press Ctrl-C again to stop waiting.")

        patience = _LAST_WORDS
        view = self._view().open()
        try:
            if can_detach(self._run):
                follow(
                    services, run, view.on_event, after=after, committer=committer, on_interrupt=on_interrupt
                )
            else:
                wait_until(lambda: is_at_rest(services, run), None)
            patience = None
        finally:
            view.close(patience)

    def _view(self) -> View:
        run = self._run
        if output.is_terminal(output.STDERR) and os.environ.get("TERM") != "dumb":
            hint = "Ctrl-C stops watching; the run goes on." if self._is_guest else "Ctrl-C cancels the run."
            return LiveView(self._services, run.id, hint)
        return PlainView(f"Run {run.id} of {one_line(run.workflow)}")


@contextlib.contextmanager
def _leaving_on_signals(run: str) -> Generator[None]:
    """A hang-up or SIGTERM ends this process and nothing else. The next host collects what was started."""

    def leave(number: int, _: object) -> NoReturn:
        signal.signal(number, signal.SIG_DFL)
        raise _Signalled(number)

    # Under nohup, a hang-up stays ignored.
    numbers = [each for each in (signal.SIGHUP, signal.SIGTERM) if signal.getsignal(each) == signal.SIG_DFL]
    try:
        for number in numbers:
            signal.signal(number, leave)
        yield
    except KeyboardInterrupt:
        raise GraphXError("interrupted", f"stopped following; to go on: graphx resume {run}") from None
    except _Signalled as signalled:
        output.note(f"graphx: stopped by a signal; to go on: graphx resume {run}")
        signal.raise_signal(signalled.number)
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
