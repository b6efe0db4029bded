"""A user's checkout of a real project, and the SCRIPTED agent that works on it."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

from tests.field.projects import QUIET
from tests.support.repository import git, write_files
from tests.support.scripted_model import Shell

EXCUSE = "I cannot do this."


class Checkout:
    """A user's checkout of a project, installed, with a file of their own that is not committed."""

    def __init__(self, project, folder):
        self.project, self.top = project, project.fetch(folder)
        spec = "".join(f"- [ ] {name}\n" for name in project.features) + f"\n## Gates\n\n- `{project.suite}`\n"
        write_files(self.top, {".gitignore": "\n".join(project.ignored), "specs/add/PROMPT.md": spec})
        git(self.top, "init", "--quiet", "--initial-branch=main")
        git(self.top, "add", "--all")
        git(self.top, "commit", "--quiet", "--message=As published")
        # Read before the test has a home of its own.
        settings = subprocess.check_output(["npm", "config", "list", "--json"]) if project.setup else "{}"
        self._npm_settings = json.loads(settings)
        self.published = git(self.top, "rev-parse", "HEAD").strip()

    def reset(self):
        git(self.top, "reset", "--quiet", "--hard", self.published)
        git(self.top, "clean", "--quiet", "--force", "-d")
        write_files(self.top, {"notes.txt": "Mine\n"})

    def activate(self, environment):
        tools = {str(Path(found).parent) for name in ("npm", "node") if (found := shutil.which(name))}
        environment |= QUIET | {"PATH": os.pathsep.join([environment["PATH"], *tools])}
        for name in ("cache", "registry") if self.project.setup else ():
            environment[f"npm_config_{name}"] = self._npm_settings[name]
        if (venv := self.top / ".venv").exists():
            environment |= {"VIRTUAL_ENV": str(venv), "PATH": f"{venv}/bin:{environment['PATH']}"}
        self.environment = environment

    def passes(self, command):
        done = subprocess.run(["sh", "-c", command], cwd=self.top, env=self.environment, capture_output=True)
        return done.returncode == 0

    def state(self):
        """HEAD, what differs from it, and the files that git does not know."""
        return [
            git(self.top, *each) for each in (["rev-parse", "HEAD"], ["diff", "HEAD"], ["status", "--short"])
        ]

    def passes_original_suite(self):
        for name in self.project.suite_files:
            subprocess.run(["rm", "-rf", name], cwd=self.top, check=True)
            if git(self.top, "ls-tree", self.published, name):
                git(self.top, "restore", f"--source={self.published}", name)
        return self.passes(self.project.suite)


def agent(project, *extras, idle=False):
    """Builds the features that it is asked for, and then does `extras`. As a reviewer, it approves anything."""

    def script(request):
        if request.schema:
            return {"findings": [], "summary": "Fine.", "approved": True}
        if idle:
            return EXCUSE
        if request.step:
            assert "exited with code 0" in request.results[-1], "the agent's edit was not made"
            return "Done."
        share = re.search("<your_share>(.*)</your_share>", request.prompt, re.DOTALL)
        features = [each for name, each in project.features.items() if not share or name in share[1]]
        tests = [] if "leave the tests alone" in request.prompt else [each.add_test for each in features]
        return Shell("\n".join(["set -e", *(each.build for each in features), *tests, *extras]))

    return script
