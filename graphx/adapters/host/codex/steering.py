"""Guidance for a running Codex turn.

Codex holds a steering message until the model's next request, shows it only from then on, and takes the same
one twice. So the turn's inbox notes each before it is sent, and no host sends a noted one again. The turn's
history then says which arrived, and the others begin the next turn.
"""

import threading
from contextlib import closing, suppress

from graphx.adapters.host.codex.connection import Connection, Refused, Unreachable
from graphx.adapters.host.codex.settings import message_id
from graphx.adapters.host.codex.thread import CodexTurn
from graphx.adapters.host.turns import TurnFolder
from graphx.protocol.talk import Guidance
from graphx.protocol.tasks import Job

_PAUSE = 0.25
_MARK = ":guidance:"


def is_guidance(client_id: str | None) -> bool:
    return _MARK in (client_id or "")


class Steering:
    def __init__(self, job: Job) -> None:
        self._prefix = message_id(job) + _MARK
        self._target: tuple[TurnFolder, str, str, str] | None = None
        self._known = threading.Event()
        self._over = threading.Event()
        # Keeps the messages in order.
        self._sending = threading.Lock()

    def aim(self, folder: TurnFolder, socket: str, thread: str, turn: str) -> None:
        """The turn has been seen to run."""
        self._target = (folder, socket, thread, turn)
        self._known.set()

    def close(self) -> None:
        self._over.set()
        self._known.set()

    def send(self, guidance: tuple[Guidance, ...]) -> None:
        self._known.wait()
        if self._target is None or self._over.is_set():
            return
        folder, socket, thread, turn = self._target
        # The connection that follows the turn is busy listening.
        with self._sending, suppress(OSError, Refused, Unreachable), closing(Connection(socket)) as connection:
            for each in guidance:
                if (note := f"steer {each.number}") not in folder.lines("inbox"):
                    folder.post(note)
                    self._deliver(connection, thread, turn, each)

    def _deliver(self, connection: Connection, thread: str, turn: str, guidance: Guidance) -> None:
        while not self._over.is_set():
            try:
                connection.call(
                    "turn/steer",
                    threadId=thread,
                    expectedTurnId=turn,
                    input=[{"type": "text", "text": guidance.text}],
                    clientUserMessageId=f"{self._prefix}{guidance.number}",
                )
                return
            except Refused:
                # Nothing was taken: the turn has not quite begun, or has just ended.
                self._over.wait(_PAUSE)

    def heard(self, turn: CodexTurn) -> tuple[int, ...]:
        ours = (each for each in turn.message_ids if each and each.startswith(self._prefix))
        return tuple(sorted({int(each.removeprefix(self._prefix)) for each in ours}))

    def is_unanswered(self, turn: CodexTurn) -> bool:
        """What comes as a turn ends is put in its history, though no model has read it."""
        return (turn.last_word or "").startswith(self._prefix)
