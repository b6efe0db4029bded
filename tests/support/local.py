"""The client's verbs, called in this process: the real store, git and commands, without the start-up time."""

import msgspec

from graphx.adapters.files.workflows import load_workflow
from graphx.application.client import Client
from graphx.protocol.requests import Start
from graphx.wiring import open_services


class Local:
    def __init__(self, product):
        self.product, self.repository, self.outside = product, product.repository, product.outside
        self.services = open_services()

    @property
    def client(self):
        """A new one each time, so that a run is loaded from the store as by another process."""
        return Client(self.services)

    def start(self, text, inputs=None, directory=None, **options):
        directory = str(directory or self.repository)
        loaded = load_workflow(self.product.workflow(text), directory)
        return self.client.start(loaded, Start(inputs or {}, directory, **options))

    def run(self, text, inputs=None, **options):
        return self.follow(self.start(text, inputs, **options))

    def follow(self, run):
        self.client.follow(run)
        return self.report(run)

    def decide(self, run, decision):
        """Decide, and follow the run to its next rest."""
        return self.follow(self.client.decide(run, decision).run)

    def report(self, run):
        return msgspec.to_builtins(self.client.report(run))

    def diff(self, run, path=None):
        return self.client.diff(run, path)
