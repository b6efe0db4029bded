"""Trials, played in processes of their own, so that any copy of GraphX can be the product."""

import multiprocessing
import sys
from collections import Counter
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tests.promise.judge import Complaint, Judge

PRESENT = Path(__file__).parents[2]


class Trial(NamedTuple):
    seed: int
    workflow: dict
    ledger: list[dict]
    complaints: list[Complaint]
    reached: Counter


def play(product, folder, seeds):
    """The `Trial` of each seed, in order. `product` is the folder that holds the `graphx` package."""
    with multiprocessing.get_context("spawn").Pool(2) as processes:
        yield from processes.imap(partial(_play, product, Path(folder).resolve()), seeds)


def _play(product, folder, seed):
    if "graphx" not in sys.modules:
        sys.path.insert(0, str(product))
    from tests.promise.person import Person

    assert Path(sys.modules["graphx"].__file__).is_relative_to(product)
    try:
        person = Person(seed, folder / f"seed-{seed}", folder / "home")
        ledger = person.play()
    except Exception as fault:
        # Plain, because not every exception survives the way back to the test's process.
        raise AssertionError(f"seed {seed}: {fault!r}") from fault
    judge = Judge(person.workflow, ledger, person.checkout).hear()
    return Trial(seed, person.workflow, ledger, judge.complaints, judge.reached)
