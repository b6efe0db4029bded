"""Trivial Codex nodes beside a bare app-server loop. The real binary, with a scripted model."""

import os
from unittest import mock

import graphx
from benchmarks.measuring import medians, overhead, scratch_product, seconds
from tests.support.codex import CodexHome
from tests.support.scripted_model import ScriptedModel, steps

NODES = 20


def agents():
    flow, last = graphx.Builder("bench"), []
    for number in range(NODES):
        last = [flow.agent(f"a{number}", prompt="Say done", side_effect="none", needs=last)]
    flow.terminal("done", "success", needs=last)
    workflow = flow.build()

    with (
        scratch_product() as product,
        ScriptedModel(steps()) as model,
        CodexHome(product.folder / "user", model) as codex,
    ):

        def own():
            with mock.patch.dict(os.environ, codex.environment, clear=True):
                assert (
                    graphx.run(workflow, directory=product.repository, home=product.home).outcome == "success"
                )

        def bare():
            client = codex.client()
            for _ in range(NODES):
                client.ask(client.start_thread(product.repository), "Say done")
            client.close()

        def on_fresh_daemon(loop):
            codex.start_daemon()
            bare_client = codex.client()
            bare_client.ask(bare_client.start_thread(product.repository), "Warm up")
            try:
                return seconds(loop) / NODES
            finally:
                codex.kill_daemon()

        times = medians({"GraphX": lambda: on_fresh_daemon(own), "bare loop": lambda: on_fresh_daemon(bare)})
    overhead(f"A trivial Codex node, of {NODES}", times, "1.25x")
