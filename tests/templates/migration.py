"""The migration example's scratch repository, and a SCRIPTED model for it."""

import re
import subprocess
from pathlib import Path

from tests.support.scripted_model import Shell

EXAMPLE = Path(__file__).parents[2] / "examples" / "migration"
WORKFLOW = EXAMPLE / "migration.yaml"


def make_scratch(folder, count, environment):
    subprocess.run(["sh", EXAMPLE / "scratch.sh", folder, str(count)], env=environment, check=True)
    return folder / "app"


def number_of(request):
    return int(re.search(r"packages/shop(\d+)", request.prompt)[1])


def reply(request, rounds_needed):
    """Until the round that it needs, the agent only adds a comment."""
    if request.step:
        return "Done."
    number = number_of(request)
    path = f"packages/shop{number:02}/price.py"
    if len(request.prompts) < rounds_needed:
        return Shell(f"echo '# To do' >> {path}")
    return Shell(f"printf 'def price(net, tax):\\n    return sum((net, tax, {number}))\\n' > {path}")
