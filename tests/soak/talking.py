"""A question and guidance in the soak: the model's part, the person's part, and their judge.

Every message of the person's is one random word. Their lines in the ledger are:

    listening    from the model, which has its answer and now waits for guidance
    told         from the operator, once a word is in the store
    context      from the model, with each request: all the words in its thread
    final        likewise, with a request that it answers with its result
"""

import re
import uuid
from contextlib import suppress
from pathlib import Path

from tests.soak.ledger import BROKEN, MISSED, RETOLD, Ledger
from tests.soak.operators import AtTheCommandLine
from tests.support.scripted_model import Shell, ask_user
from tests.support.waiting import wait_for

_WORD = re.compile(r"(?:answer|guidance)-[0-9a-f]{32}")


def talk(request, task):
    """Ask, wait for guidance, and then do the work."""
    _, name, folder = task.split(" ", 2)
    words = _WORD.findall("\n".join(request.prompts))
    printed = [each.text for each in request.messages if each.role == "tool" and '"token"' in each.text]
    # The server that sent this may have been killed, and its trial be over.
    with suppress(OSError):
        ledger = Ledger(Path(folder))
        ledger.note("final" if printed else "context", request.thread, ",".join(words))
        if any(word.startswith("answer") for word in words):
            ledger.note("listening", request.thread)
            wait_for(lambda: _has_guidance(ledger), "guidance", timeout=300)
            return printed[-1].strip().splitlines()[-1] if printed else Shell(f"mutate {name}")
    return "I have asked." if request.results else ask_user("May I?")


def _has_guidance(ledger):
    return any(line.word == "told" and line.name.startswith("guidance") for line in ledger.lines())


class Talking(AtTheCommandLine):
    """Keeps the run going detached, answers its question, and gives guidance while the model listens."""

    def attend(self, run, attention):
        for need in attention:
            if need["kind"] == "question":
                self._tell(run, "answer", "--question", str(need["questionNumber"]))
        super().attend(run, [need for need in attention if need["kind"] != "question"])

    def _next_commands(self, workflow, tags):
        self.trial.wait(lambda: self._is_time() or not self.forks.live)
        commands = super()._next_commands(workflow, tags)
        if commands and self._is_time():
            self._tell(commands[0][1], "guidance")
        return [[*each, "--detach"] for each in commands]

    def _is_time(self):
        return self.trial.ledger.count("listening") and not _has_guidance(self.trial.ledger)

    def _tell(self, run, kind, *options):
        """Each try has a new word, as one that was killed may yet turn out to count."""
        word = f"{kind}-{uuid.uuid4().hex}"
        if self._call("command line", ["tell", run, "turn", word, *options], may_be_refused=True):
            self.trial.ledger.note("told", "-", word)


def judge_talk(lines, recorded):
    """`recorded` is the text of the decisions that GraphX has stored."""
    words = set(_WORD.findall(recorded))
    heard = [line for line in lines if line.word in ("context", "final")]
    for line in heard:
        if len(said := line.name.split(",")) != len(set(said)):
            yield RETOLD, f"thread {line.attempt} was told {line.name}"
    if unrecorded := {line.name for line in lines if line.word == "told"} - words:
        yield MISSED, f"the store lacks {unrecorded}"
    if sum(word.startswith("answer") for word in words) != 1:
        yield BROKEN, f"there was not one answer among {words}"
    # A result that the operator accepted is not the model's.
    last = next((line.name for line in reversed(heard) if line.word == "final"), "")
    if not any(line.word == "accept" for line in lines) and (missed := words - set(last.split(","))):
        yield MISSED, f"the result takes no account of {missed}"
