"""What an agent or a model gets of a run's secrets: the mask, unless the user has handed it the value."""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from graphx.application.secrets import Secrets
from graphx.core.engine.engine import Engine
from graphx.core.engine.messages import AttemptOrder, Order
from graphx.core.engine.params import params_of
from graphx.core.engine.records import Instance
from graphx.core.engine.scope import value_at
from graphx.core.expressions.tree import Const, Expr, MappingOf, children, references
from graphx.core.kinds import EXECUTING
from graphx.protocol.branches import GH_TOKENS
from graphx.protocol.masks import Form, Mask
from graphx.protocol.tasks import AgentTask
from graphx.protocol.values import Json, JsonObject, texts_in

_SAID = ("prompt", "system", "messages")


def disclose(engine: Engine, order: Order, secrets: Secrets) -> Order:
    if not isinstance(order, AttemptOrder):
        return order
    node = engine.records.instances[order.job.path]
    if not (kind := EXECUTING[node.kind]).asks_model:
        return order
    task = kind.mask_prompts(order.job.task, mask_for(engine, node.path, secrets))
    if isinstance(task, AgentTask):
        env = task.env | _passed_on(node, secrets)
        task = replace(task, env=env, withheld=tuple(name for name in secrets.names if name not in env))
    return replace(order, job=replace(order.job, task=task))


def without_gh_tokens(order: Order, environment: Mapping[str, str]) -> Order:
    """For a run with a pull request, where gh's token is set for GraphX's sake and not for an agent's."""
    if not (isinstance(order, AttemptOrder) and isinstance(task := order.job.task, AgentTask)):
        return order
    tokens = [name for name in GH_TOKENS if environment.get(name)]
    withheld = dict.fromkeys((*task.withheld, *(name for name in tokens if name not in task.env)))
    # One that `env` passes on is inherited, so that its value is not stored with the job.
    inherited = {(name, text) for name in tokens for text in (f"${name}", f"${{{name}}}")}
    env = {name: text for name, text in task.env.items() if (name, text) not in inherited}
    return replace(order, job=replace(order.job, task=replace(task, env=env, withheld=tuple(withheld))))


def mask_for(engine: Engine, path: str, secrets: Secrets) -> Mask:
    """For one node's prompts. It lets through what the node's `env` or the user's own words give it."""
    node, mask = engine.records.instances[path], secrets.mask

    def forms_in(value: Json) -> set[Form]:
        found = {each.form for text in texts_in(value) for each in mask.find(text)}
        whole = {(form.name, form.check) for form in found if not form.label.startswith("line")}
        return found | {form for form in mask.forms.values() if (form.name, form.check) in whole}

    said = [expr for key, expr in node.node.params.items() if key in _SAID]
    env = params_of(node).get("env", {}) | _passed_on(node, secrets)
    handed = forms_in([env, [each for expr in said for each in _constants(expr)]])
    handed |= forms_in(engine.run.inputs) & forms_in([each for expr in said for each in _variables(node, expr)])
    return mask.without(handed) if handed else mask


def _passed_on(node: Instance, secrets: Secrets) -> dict[str, str]:
    """The entries of `env` that are written as `$NAME`. Data that only looks like that stays text."""
    env = node.node.params.get("env")
    if isinstance(env, MappingOf):
        written = {key: each.value for key, each in env.entries.items() if isinstance(each, Const)}
    else:
        written: JsonObject = env.value if isinstance(env, Const) else {}
    return {
        key: value
        for key, text in written.items()
        for name, value in secrets.values.items()
        if text in (f"${name}", f"${{{name}}}")
    }


def _constants(expr: Expr) -> Iterator[Json]:
    if isinstance(expr, Const):
        yield expr.value
    for child in children(expr):
        yield from _constants(child)


def _variables(node: Instance, expr: Expr) -> Iterator[Json]:
    """What an expression reads through which an input can come: inputs, a map's item or a machine's state."""
    for path in references(expr):
        if path[0] != "previous" and node.scope.find(str(path[0])) is None:
            yield value_at(node.scope, path)
