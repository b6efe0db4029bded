"""Staying with a run until it ends or needs a person."""

import contextlib
import os
import signal
from collections.abc import Generator
from typing import NoReturn

import click

from graphx.application.client import Client
from graphx.interfaces.cli import asking, exits, output
from graphx.interfaces.cli.progress import LiveView, PlainView, ProgressView
from graphx.interfaces.cli.reports import print_report
from graphx.interfaces.showing.text import one_line
from graphx.protocol.decisions import Cancel
from graphx.protocol.errors import GraphXError

# How long a process that has been told to go waits for its view to give the terminal back.
_LAST_WORDS = 1.0


class _Signalled(BaseException):
    def __init__(self, number: int) -> None:
        self.number = number


def detach_run(client: Client, run: str, as_json: bool) -> None:
    """Let the run go on in the background, and print its report."""
    client.detach(run)
    print_report(client, run, as_json)


def follow_run(client: Client, run: str, as_json: bool, *, is_repeat: bool = False) -> NoReturn:
    """Show the run's progress, print its report, and exit with its code.

    The run of a request that `is_repeat` is the first caller's, so it is never cancelled from here.
    """
    output.reserve_stdout()
    try:
        with _leaving_on_signals(run):
            if is_repeat:
                # So that leaving does not take its host away.
                client.detach(run)
            _Follower(client, run, is_repeat).follow_and_ask(asks=not as_json)
    except GraphXError as error:
        raise exits.ProgramFault(error.code, error.cause, error.fix) from error
    try:
        shown = print_report(client, run, as_json)
    except output.ClosedPipe:
        shown = client.find(run)
    click.get_current_context().exit(exits.code_of_run(shown))


class _Follower:
    def __init__(self, client: Client, run: str, is_repeat: bool) -> None:
        self._client, self._run = client, client.find(run)
        # Whoever only looks in on a run that another process hosts can walk away from it.
        self._is_guest, self._is_repeat = not client.has_started(run), is_repeat
        # Functions run in this process, so it goes where a detached host would be.
        with contextlib.suppress(OSError):
            os.chdir(self._run.directory)

    def follow_and_ask(self, *, asks: bool) -> None:
        client, run = self._client, self._run.run
        self._follow()
        while asks and self._run.can_detach and asking.can_ask():
            try:
                if not asking.ask(client, run):
                    return
            except KeyboardInterrupt:
                output.note("")
                if self._is_guest:
                    raise
                client.decide(run, Cancel())
                asks = False
            self._follow()

    def _follow(self) -> None:
        client, run = self._client, self._run.run
        now = client.find(run)
        self._is_guest = self._is_repeat or (self._is_guest and now.host_alive)

        def on_interrupt() -> None:
            if self._is_guest:
                raise KeyboardInterrupt
            view.announce("Cancelling. Press Ctrl-C again to stop waiting.")

        patience = _LAST_WORDS
        view = self._view().open()
        try:
            if self._run.can_detach:
                client.follow(run, view.on_event, after=now.last_event, on_interrupt=on_interrupt)
            else:
                client.await_rest(run)
            patience = None
        finally:
            view.close(patience)

    def _view(self) -> ProgressView:
        run = self._run
        if output.is_terminal(output.STDERR) and os.environ.get("TERM") != "dumb":
            hint = "Ctrl-C stops watching; the run goes on." if self._is_guest else "Ctrl-C cancels the run."
            return LiveView(self._client, run.run, hint)
        return PlainView(f"Run {run.run} of {one_line(run.workflow)}")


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
        raise GraphXError("interrupted", "stopped following", f"to go on: graphx resume {run}") from None
    except _Signalled as signalled:
        output.note(f"graphx: stopped by a signal; to go on: graphx resume {run}")
        signal.raise_signal(signalled.number)
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
