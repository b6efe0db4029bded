from graphx.interfaces.cli.answering import answer_command
from graphx.interfaces.cli.options import examples

command = answer_command(
    "reject",
    "Say no to the approval at PATH, and let the run go on detached.\n\nIts fields may be left out.",
    examples("graphx reject 3f9a ship --note 'The migration has no rollback'"),
)
