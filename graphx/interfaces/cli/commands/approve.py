from graphx.interfaces.cli.answering import answer_command
from graphx.interfaces.cli.options import examples

command = answer_command(
    "approve",
    "Say yes to the approval at PATH, and let the run go on detached.\n\n"
    "-i gives the fields that it asks for. If the files have changed since it asked, it is asked again.",
    examples(
        "graphx approve 3f9a ship --tree e2b6fa853294",
        "graphx approve 3f9a 'fix[2]/check' --note 'Looks right' -i tag=v2",
    ),
)
