"""A shell script is never a template, so that data cannot become code."""

import re

from graphx.core.compiler.drafts import Draft, Visible
from graphx.core.compiler.problems import Problems
from graphx.core.expressions.habits import CONTEXTS

_TAG = re.compile(r"\{[{%][^{}]*\}")
_QUOTED = re.compile(r""""[^"]*"|'[^']*'""")
# A name that is used as data. Go's templates write `.Id` and `index .Labels "a"`, which do not match.
_READ = re.compile(r"(?<![\w.$])([^\W\d]\w*+)(?=\.\w|\[|\s*+(?:[-+*/|~}%=<>!,)\]]|(?:if|is|or|and|else)\b))")
_HABIT = re.compile(rf"(?<!\\)\$\{{\{{ *({'|'.join(CONTEXTS)})\.([\w.-]{{1,80}})")
# An escape, a comment, a quoted word, or the start of a `${{`.
_EXPANDED = re.compile(r"""\\.|(?<!\S)#.*|'[^']*'|"(?:\\.|[^"\\])*+"|\$\{\{[^}]{0,200}""")


def check_script(script: str, key: str, node: Draft, problems: Problems) -> None:
    if "{{" not in script and "{%" not in script:
        return
    visible = Visible(node.scope)
    _check_habits(script, key, node, visible, problems)
    for tag in _TAG.finditer(script):
        names = _READ.findall(_QUOTED.sub("", tag[0]))
        if not any(name in visible and not _is_terminal(name, node) for name in names):
            continue
        template = " ".join(tag[0].split())[:80] + "}" * tag[0].startswith("{{")
        if script.strip() == tag[0] + "}":
            fix = f'write {key}: ["{template}"] for arguments, or {key}: [sh, -c, "{template}"] for a script'
        else:
            fix = (
                f'pass it through env, as in env: {{VALUE: "{template}"}} and "$VALUE", '
                f"or write {key} as a list"
            )
        message = f"{key} is a shell script here, so {template} would not be filled in"
        problems.add(node.at(key), "template_in_script", message, fix, before=script[: tag.start()])
        node.sound = False


def _check_habits(script: str, key: str, node: Draft, visible: Visible, problems: Problems) -> None:
    """No shell can expand `${{ secrets.X }}`. In single quotes or a here-document it may be meant as text."""
    for found in _EXPANDED.finditer(script.partition("<<")[0]):
        habit = None if found[0].startswith(("'", "#", "\\")) else _HABIT.search(found[0])
        if habit is None or habit[1] in visible:
            continue
        fix = f'{CONTEXTS[habit[1]]}; pass it through env, as in env: {{VALUE: "{{{{ ... }}}}"}} and "$VALUE"'
        if habit[1] in ("secrets", "env"):
            fix = f'write "${habit[2]}"' + f", and list {habit[2]} under secrets" * (habit[1] == "secrets")
        message = f"{key} is a shell script here, so {habit[0]} }}}} would not be filled in"
        problems.add(
            node.at(key), "template_in_script", message, fix, before=script[: found.start() + habit.start()]
        )
        node.sound = False


def _is_terminal(name: str, node: Draft) -> bool:
    found = node.scope.find(name)
    return found is not None and found.kind == "terminal"
