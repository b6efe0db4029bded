"""A budget's interruption in the soak: the model's part, the person's part, and their judge.

The budget never has room for a whole request. The lines in the ledger are:

    spent        from the model, with each request that it answers
    stalled      from the model, which will not answer in a turn that has passed the budget
"""

import time
from contextlib import suppress
from pathlib import Path

from tests.soak.ledger import MISCOUNTED, Ledger
from tests.soak.operators import AtTheCommandLine
from tests.support.scripted_model import TOTAL_TOKENS, HttpError, Shell

ROOM = TOTAL_TOKENS - 1
_STALL_SECONDS = 600


def spend(request, task):
    """Do the work, and give the result only in a later turn, so that only an interruption leads on."""
    _, name, folder = task.split(" ", 2)
    printed = [each.text for each in request.messages if each.role == "tool" and '"token"' in each.text]
    # The server that sent this may have been killed, and its trial be over.
    with suppress(OSError):
        Ledger(Path(folder)).note("stalled" if request.results else "spent", request.thread)
    if request.results:
        time.sleep(_STALL_SECONDS)
        return HttpError(400, "no budget interrupted this turn")
    return printed[-1].strip().splitlines()[-1] if printed else Shell(f"mutate {name}")


class Spending(AtTheCommandLine):
    def attend(self, run, attention):
        super().attend(run, [need for need in attention if need["kind"] != "budget"])
        if any(need["kind"] == "budget" for need in attention):
            ((tokens,),) = self.product.sql("SELECT tokens FROM v_runs WHERE run = ?", run)
            for report in self._call("host", ["resume", run, "--tokens", str(tokens + ROOM)]):
                self.attend(run, report["attention"])


def judge_spending(lines, product):
    """Only a server that is killed may take tokens with it."""
    ((counted, by_attempts),) = product.sql("SELECT tokens, (SELECT sum(tokens) FROM v_attempts) FROM v_runs")
    spent = TOTAL_TOKENS * sum(line.word == "spent" for line in lines)
    may_lack = any(line.word == "harmed" for line in lines)
    if counted != by_attempts or counted > spent or (counted < spent and not may_lack):
        yield MISCOUNTED, f"the model used {spent} tokens, the run has {counted} and its attempts {by_attempts}"
