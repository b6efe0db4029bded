"""Plan a change, make it and review it. The reviewer can send it back to either step.

In the project to change:

    python workflow.py "Add a --verbose flag"
    python workflow.py --resume RUN
"""

import argparse
import json
import sys
from typing import Annotated, Literal

from pydantic import BaseModel

import graphx

type Verdict = Literal["approve", "revise", "replan"]


class Inputs(BaseModel):
    task: str


class State(BaseModel):
    task: str
    plan: str = ""
    verdict: Verdict | Literal["pending"] = "pending"
    feedback: Annotated[list[str], graphx.Reduce("append")] = []
    reviews: Annotated[int, graphx.Reduce("add")] = 0


class Plan(BaseModel):
    steps: str


class Review(BaseModel):
    verdict: Verdict
    comment: str


def record(state: State, verdict: Verdict, comment: str) -> dict[str, object]:
    """Being sent back twice in a row is a sign that the plan is at fault."""
    stuck = verdict == state.verdict == "revise"
    return {"verdict": "replan" if stuck else verdict, "feedback": [comment], "reviews": 1}


def route(state: State) -> Literal["plan", "implement", "end"]:
    if state.verdict == "replan":
        return "plan"
    return "implement" if state.verdict == "revise" else "end"


PLAN = """\
Plan this task, in a few numbered steps: {{ state.task }}
{% if state.feedback %}
An earlier plan was: {{ state.plan }}
The reviewer said: {{ state.feedback }}
{% endif %}
"""
IMPLEMENT = """\
Implement this task: {{ state.task }}
Follow this plan: {{ state.plan }}
{% if state.feedback %}The reviewer said: {{ state.feedback }}{% endif %}
"""
REVIEW = """\
Review the uncommitted changes for this task: {{ state.task }}
The plan was: {{ state.plan }}
Answer revise if the code falls short of the plan, and replan if the plan itself is wrong.
"""


def build() -> graphx.Workflow:
    flow = graphx.Builder("plan-implement-review", inputs=Inputs)
    task = {"task": "{{ inputs.task }}"}
    with flow.machine("work", State, max_steps=25, with_=task, on_failure="continue") as work:
        planned = {"plan": "{{ plan.steps }}"}
        work.agent("plan", prompt=PLAN, side_effect="none", output=Plan, patch=planned, next="implement")
        work.agent("implement", prompt=IMPLEMENT, next="review")
        work.agent("review", prompt=REVIEW, side_effect="none", output=Review, next="record")
        answer = {"verdict": "{{ review.verdict }}", "comment": "{{ review.comment }}"}
        work.step("record", record, with_=answer, side_effect="none", next=route)
    # Reading the review here makes it evidence: if the files change after it, the reviewer looks again.
    approves = 'work.review.verdict == "approve"'
    flow.terminal("approved", "success", needs=work, when=approves, output="{{ work.state }}")
    flow.terminal("gave_up", "failure", when="not work.passed", output={"reason": "{{ work.error }}"})
    return flow.build()


def show(event: graphx.Event) -> None:
    if event.kind.startswith(("run.", "node.")):
        print(event.run, event.kind, event.path or "", file=sys.stderr)


def main() -> int:
    parser = argparse.ArgumentParser(description="Plan a change, make it and review it.")
    choice = parser.add_mutually_exclusive_group(required=True)
    choice.add_argument("task", nargs="?")
    choice.add_argument("--resume", metavar="RUN")
    arguments = parser.parse_args()
    if arguments.resume:
        report = graphx.resume(arguments.resume, build(), on_event=show)
    else:
        report = graphx.run(build(), Inputs(task=arguments.task), on_event=show)
    print(json.dumps(report.to_dict(), indent=2))
    return 0 if report.outcome == "success" else 1


if __name__ == "__main__":
    sys.exit(main())
