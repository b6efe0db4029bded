"""The use cases, called in this process: the real store, git and commands, without the start-up time."""

import msgspec

from graphx.adapters.files.workflows import load_workflow
from graphx.application import deciding, following, inspecting, reporting
from graphx.application.starting import Start, start_run
from graphx.wiring import open_services


class Local:
    def __init__(self, product):
        self.product, self.repository, self.outside = product, product.repository, product.outside
        self.services = open_services()

    def start(self, text, inputs=None, directory=None, **options):
        directory = str(directory or self.repository)
        loaded = load_workflow(self.product.workflow(text), directory)
        start = Start(loaded.workflow, inputs or {}, directory, loaded.base, loaded.source, **options)
        return start_run(self.services, start).run

    def run(self, text, inputs=None, **options):
        return self.follow(self.start(text, inputs, **options))

    def follow(self, run):
        following.follow(self.services, run)
        return self.report(run)

    def decide(self, run, decision):
        """Decide, and follow the run to its next rest."""
        return self.follow(deciding.decide(self.services, run, decision))

    def report(self, run):
        return msgspec.to_builtins(reporting.report(self.services, run))

    def diff(self, run, path=None):
        return inspecting.diff(self.services, run, path)
