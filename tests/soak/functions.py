"""What the soak's function nodes call."""

import json
import os
import subprocess

import anyio

from graphx import Context


def mutate(name, habit, context: Context):
    command = ["mutate", name, habit]
    return json.loads(subprocess.check_output(command, cwd=context.directory, env=context.env))


async def mutate_async(name, habit, context: Context):
    done = await anyio.run_process(["mutate", name, habit], cwd=context.directory, env=context.env)
    return json.loads(done.stdout)


def find_ledger():
    return {"folder": os.environ["OUTSIDE"]}
