"""What `review --branch` adds to its agents and checks on real projects, with Codex and a SCRIPTED model."""

import json
import subprocess
import sys
import time
from datetime import datetime
from functools import partial

from benchmarks.measuring import duration, medians, process_seconds, row, scratch_product
from tests.field.projects import QUIET
from tests.support.codex import CodexHome
from tests.support.repository import git, write_files
from tests.support.scripted_model import ScriptedModel, Shell

# Source distributions that bring their tests, and a module of each to edit.
PROJECTS = {"idna==3.10": "idna/core.py", "more-itertools==10.8.0": "more_itertools/recipes.py"}
SUITE = f"{sys.executable} -m pytest -q -p no:cacheprovider"


def fetch(project, folder):
    pip = (folder / "pip/bin/python", "-m", "pip", "--quiet", "--disable-pip-version-check")
    subprocess.run([sys.executable, "-m", "venv", folder / "pip"], check=True)
    only = f"--no-binary={project.partition('=')[0]}"
    subprocess.run([*pip, "download", "--no-deps", only, project], cwd=folder, check=True)
    (top := folder / "project").mkdir()
    archive = next(folder.glob("*.tar.gz"))
    subprocess.run(["tar", "--no-same-owner", "--strip-components=1", "-xf", archive], cwd=top, check=True)
    git(top, "init", "--quiet", "--initial-branch=main")
    return top


def covered(spans):
    """The time in which at least one was open."""
    total = latest = 0
    for began, ended in sorted(spans):
        total, latest = total + max(ended - max(began, latest), 0), max(latest, ended)
    return total


def own_seconds(product, top, ledger):
    ledger.write_text("")
    began = time.time()
    run = product.json("run", "review", "-i", "task=Edit", "--branch", f"topic-{began}", cwd=top)["run"]
    wall, marks = time.time() - began, [float(each) for each in ledger.read_text().split()]
    turns = product.sql("SELECT started_at, ended_at FROM v_attempts WHERE run = ? AND type = 'agent'", run)
    spans = [tuple(datetime.fromisoformat(each).timestamp() for each in turn) for turn in turns]
    return wall - covered([*spans, *zip(marks[::2], marks[1::2], strict=True)])


def reviewing():
    for project, module in PROJECTS.items():

        def script(request, module=module):
            if request.schema:
                return {"findings": [], "summary": "Fine.", "approved": True}
            return "Done." if request.step else Shell(f"echo '# Edited' >> {module}")

        with (
            scratch_product() as product,
            ScriptedModel(script) as model,
            CodexHome(product.folder / "user", model) as codex,
        ):
            top, ledger = fetch(project, product.folder), product.outside / "ledger"
            product.environment |= codex.environment | QUIET
            mark = f"date +%s.%N >> {ledger}"
            write_files(top, {".graphx/config.toml": f"test = {json.dumps(f'{mark}; {SUITE} && {mark}')}\n"})
            git(top, "add", "--all")
            git(top, "commit", "--quiet", "--message=As published")
            suite = partial(process_seconds, SUITE.split(), cwd=top, env=product.environment)
            own, tests = medians(
                {"own": partial(own_seconds, product, top, ledger), "tests": suite}, 3
            ).values()
        what = f"`review --branch` outside agents and checks, on {project.replace('==', ' ')}"
        row(what, duration(own), f"its tests {duration(tests)}", f"{own / tests:.2f} of them", "0.1")
