"""What questions, guidance and pauses mean for an attempt. The engine gets facts only."""

from copy import deepcopy

import pytest
from msgspec.structs import replace

from graphx.core.engine import steps
from graphx.core.engine.changes import Records, Stored
from graphx.core.engine.decisions import decide
from graphx.core.engine.messages import Ended, Prepared
from graphx.protocol.decisions import Cancel, Pause, Resume, Tell
from graphx.protocol.execution import Answered
from graphx.protocol.talk import Question
from graphx.protocol.values import Failure, Usage
from tests.engine.test_verdict_tables import ENDINGS, EXTRA_KEYS, RETRY, Trial

WHICH = Question("Which?", ("a", "b"))


class Talk(Trial):
    """Also answers the orders for an attempt that waits."""

    fault = None

    def __init__(self, subject, *more):
        super().__init__(subject, "ask: true", *more)

    def carry_out(self, order):
        if order.action == "measure":
            self.tell(Prepared(order.job.attempt, None if self.fault else self.revision, fault=self.fault))
        elif order.action == "finish":
            self.tell(Ended(order.job.attempt, order.ending, after=self.revision))
        else:
            super().carry_out(order)

    def decide(self, decision):
        workflow, run = self.engine.workflow, self.engine.run
        node = replace(self.node, state=deepcopy(self.node.state))
        decided = Stored(workflow, replace(run, state=deepcopy(run.state)), [node])
        decide(workflow, Records(decided), decision, self.now)
        steps.take_up(self.engine, decided)
        self.tell()

    def turn_ends(self, ending=None, **talk):
        self.tell(Ended(self.starts[-1].job.attempt, ending or self.ok, after=self.revision, **talk))

    @property
    def prompts(self):
        return [each.job.task.prompt for each in self.starts]


@pytest.mark.parametrize(
    ("subject", "ending", "circumstance", "expected"),
    [
        ("agent.r", "ok", "-", "waiting waiting - - free"),
        ("agent.w", "ok", "-", "waiting waiting - - held"),
        ("agent.x", "ok", "-", "waiting waiting - - held"),
        ("agent.w", "limit", "-", "waiting waiting - - held"),
        ("agent.w", "failure", "-", "failed failed provider - free"),
        ("agent.w", "lost", "-", "ambiguous ambiguous ambiguous - held"),
        ("agent.r", "lost", "-", "running lost lost attempt held"),
        ("agent.w", "ok", "timeout", "failed failed timeout - free"),
        ("agent.w", "ok", "cancel", "cancelled cancelled cancelled - free"),
    ],
)
def test_the_last_message_of_a_turn_that_asked_is_never_a_result(subject, ending, circumstance, expected):
    talk = Talk(subject)
    talk.now += 3601 * (circumstance == "timeout")
    talk.decide(Cancel() if circumstance == "cancel" else Resume())
    talk.turn_ends(ENDINGS.get(ending), question=WHICH)
    assert talk.outcome() == tuple(expected.split())


@pytest.mark.parametrize("subject", ["agent.r", "agent.w", "agent.x"])
def test_a_wait_takes_no_time_and_no_agent_slot_and_a_pause_holds_the_answer_back(subject):
    talk = Talk(subject)
    talk.now += 600
    talk.turn_ends(question=WHICH)
    assert (talk.engine.run.status, talk.engine.run.idle) == ("waiting", True)
    assert "agent" not in {lease.mode for lease in talk.engine.leases.rows}
    talk.now += 1e6
    talk.decide(Pause())
    talk.decide(Tell("it", "b"))
    assert len(talk.starts) == 1
    talk.decide(Resume())
    assert talk.prompts[1:] == ["The user answers your question:\n\nb"]
    assert talk.starts[-1].job.deadline == talk.now + 3000
    talk.turn_ends()
    assert talk.outcome() == ("succeeded", "succeeded", "-", "turn", "free")


@pytest.mark.parametrize("subject", ["agent.r", "agent.w", "agent.x"])
def test_a_cancel_ends_a_wait_with_nothing_in_doubt(subject):
    talk = Talk(subject)
    talk.turn_ends(question=WHICH)
    talk.decide(Cancel())
    assert talk.outcome() == ("cancelled", "cancelled", "cancelled", "-", "free")
    assert talk.node.state.question is None


def test_the_time_that_an_ended_turn_lay_without_a_host_is_not_spent():
    talk = Talk("agent.w")
    worked_until, talk.now = talk.now + 600, talk.now + 1e6
    # As for a new host, which looks for the turn before it minds the deadline.
    talk.engine.host.busy[talk.first.id] = "recover"
    talk.turn_ends(question=WHICH, last_at_work=worked_until)
    talk.decide(Tell("it", "b"))
    assert talk.starts[-1].job.deadline == talk.now + 3000


def test_an_asking_turn_needs_no_repair_and_the_answer_to_a_repairs_question_may_write():
    talk = Talk("agent.w", EXTRA_KEYS["wants_fields"])
    talk.turn_ends(Answered("no JSON"), question=WHICH)
    talk.decide(Tell("it", "a"))
    talk.turn_ends(Answered("no JSON"))
    talk.turn_ends(Answered("no JSON"), question=WHICH)
    talk.decide(Tell("it", "b"))
    assert [each.job.task.read_only for each in talk.starts] == [False, False, True, False]


def test_guidance_that_a_turn_missed_begins_the_next_and_a_retry_is_told_it_all():
    talk = Talk("agent.w", RETRY)
    for text in ("one", "two", "three"):
        talk.decide(Tell("it", text))
    talk.turn_ends(heard=(1, 3))
    assert talk.prompts[1:] == ["The user adds:\n\ntwo"]
    talk.decide(Tell("it", "four"))
    talk.turn_ends(heard=(4,), owes_reply=True)
    assert len(talk.starts) == 3 and "four" not in talk.prompts[-1]
    talk.turn_ends(ENDINGS["failure"])
    talk.now += 60
    talk.tell()
    assert talk.prompts[-1].split("\n\nThe user adds:\n\n") == ["Go", "one", "two", "three", "four"]
    talk.turn_ends()
    assert talk.node.status == "succeeded"


def test_an_answer_that_ignores_guidance_does_not_count_when_time_is_up():
    talk = Talk("agent.w")
    talk.decide(Tell("it", "one"))
    talk.end(talk.ok, "timeout")
    assert talk.outcome()[:3] == ("failed", "failed", "timeout")


@pytest.mark.parametrize(("subject", "status"), [("agent.r", "blocked"), ("agent.x", "ambiguous")])
def test_work_does_not_begin_again_unasked_if_the_files_are_out_of_reach_after_a_wait(subject, status):
    talk = Talk(subject)
    talk.turn_ends(question=WHICH)
    talk.fault = Failure("workspace_unreachable", "its disk is gone")
    talk.decide(Tell("it", "a"))
    assert (talk.node.status, len(talk.starts)) == (status, 1)


def test_a_limit_that_resets_during_a_pause_starts_no_turn():
    talk = Talk("agent.w")
    talk.now += 600
    talk.turn_ends(ENDINGS["limit"])
    talk.decide(Pause())
    talk.now += 1e5
    talk.tell()
    assert (len(talk.starts), talk.engine.run.status, talk.engine.run.idle) == (1, "waiting", True)
    talk.decide(Resume())
    assert "A usage limit" in talk.prompts[1] and talk.starts[1].job.deadline == talk.now + 3000


@pytest.mark.parametrize("was_sent", [True, False])
def test_an_answer_reaches_the_thread_once_though_its_turn_meets_a_limit(was_sent):
    talk = Talk("agent.w")
    talk.turn_ends(question=WHICH)
    talk.decide(Tell("it", "the second"))
    talk.turn_ends(ENDINGS["limit"], was_sent=was_sent)
    talk.now += 1e5
    talk.tell()
    assert ["the second" in each for each in talk.prompts] == [False, True, not was_sent]


@pytest.mark.parametrize("subject", ["agent.w", "agent.x"])
def test_a_turn_for_guidance_waits_for_a_spent_budget(subject):
    talk = Talk(subject)
    talk.decide(Resume(tokens=10))
    talk.decide(Tell("it", "one"))
    talk.turn_ends(usage=Usage(total_tokens=20))
    assert (len(talk.starts), talk.engine.run.status) == (1, "blocked")
    talk.decide(Resume(tokens=100))
    assert talk.prompts[1:] == ["The user adds:\n\none"]


@pytest.mark.parametrize(
    ("ending", "stop"), [(ENDINGS["stopped"], "budget"), (ENDINGS["limit"], None), (Answered("no JSON"), None)]
)
def test_an_interruption_a_limit_or_a_repair_spends_no_time_without_a_host(ending, stop):
    talk = Talk("agent.w", EXTRA_KEYS["wants_fields"])
    worked_until, talk.now = talk.now + 600, talk.now + 1e6
    talk.engine.host.busy[talk.first.id], talk.first.state.stop = "recover", stop
    talk.turn_ends(ending, last_at_work=worked_until)
    if talk.first.status == "limited":
        talk.now += 60
        talk.tell()
    assert len(talk.starts) == 2 and talk.starts[-1].job.deadline == talk.now + 3000


def test_an_answer_whose_host_died_before_sending_it_keeps_its_time():
    talk = Talk("agent.w")
    talk.now += 600
    talk.turn_ends(question=WHICH)
    talk.decide(Tell("it", "b"))
    talk.now += 1e6
    talk.engine.host.busy[talk.first.id] = "recover"
    talk.turn_ends(ENDINGS["unstarted"], last_at_work=0.0)
    assert talk.prompts[2] == talk.prompts[1] and talk.starts[-1].job.deadline == talk.now + 3000
