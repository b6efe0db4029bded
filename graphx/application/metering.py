"""Watches a running turn for the engine: what it has spent, and whether it has fallen silent."""

import threading
from collections.abc import Callable, Generator
from contextlib import contextmanager

from msgspec.structs import replace

from graphx.application.services import Logs
from graphx.core.engine.messages import Fact, Silent, Spent
from graphx.protocol.clock import awake
from graphx.protocol.execution import Execution
from graphx.protocol.spending import Prices, Share
from graphx.protocol.tasks import AgentTask, Job, LlmTask
from graphx.protocol.values import NO_USAGE

type Post = Callable[[Fact], None]

_LOOK_SECONDS = 1.0


def spent_by(execution: Execution, job: Job, prices: Callable[[], Prices], *, is_over: bool) -> Spent:
    """All that the turn has spent so far, with the cost of each part that has a price."""
    task, usage = job.task, execution.usage
    if not usage.total_tokens or not isinstance(task, AgentTask | LlmTask):
        return Spent(job.attempt, job.turn, usage)
    is_llm = isinstance(task, LlmTask)
    rest = usage.since(sum((each.usage for each in execution.shares), NO_USAGE))
    total, unpriced = NO_USAGE, dict[str, None]()
    for share in (Share(None, rest), *execution.shares):
        if not share.usage.total_tokens:
            continue
        # The name that an `llm` node gives says whose service it is. An agent's may be only an alias.
        own = (task.model, execution.model) if is_llm else (execution.model or task.model,)
        names = [share.model] if share.model else [name for name in own if name]
        costs = (prices().cost(name, share.usage, is_one_request=is_llm) for name in names)
        if (cost := next((each for each in costs if each is not None), None)) is None:
            unpriced[names[0] if names else f"the unnamed model of {job.path}"] = None
            total += share.usage
        else:
            total += replace(share.usage, estimated_usd=cost, priced_tokens=share.usage.total_tokens)
    # With an estimate, the model may be only an alias, and the turn's end will name the true one.
    is_certain = is_over or not usage.unreported_turns
    return Spent(job.attempt, job.turn, total, tuple(unpriced) if is_certain else ())


@contextmanager
def listening(logs: Logs, job: Job, seconds: float | None, post: Post) -> Generator[None]:
    """Meanwhile, tell of a silence of this many seconds awake. What no host listened to does not count."""
    done = threading.Event()

    def listen(limit: float) -> None:
        heard, since = logs.last_heard(job.files), awake.now()
        while not done.wait(min(_LOOK_SECONDS, max(limit / 10, 0.01))):
            if (latest := logs.last_heard(job.files)) != heard:
                heard, since = latest, awake.now()
            elif awake.now() - since >= limit:
                return post(Silent(job.attempt, job.turn))
        return None

    if seconds is not None:
        threading.Thread(target=listen, args=(seconds,), name="graphx-silence", daemon=True).start()
    try:
        yield
    finally:
        done.set()
