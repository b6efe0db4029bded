"""Compiled workflows, as programs hold them."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from graphx.adapters.files.workflows import Loaded, load_text
from graphx.core import ir
from graphx.interfaces.arguments import is_workflow_text, load_from_here

type StrPath = str | os.PathLike[str]


@dataclass(frozen=True, eq=False)
class Workflow:
    """What `load` and `Builder.build` return. It can be run any number of times, also at once."""

    loaded: Loaded
    # The objects behind its references, so that this process does not import them a second time.
    callables: Mapping[str, Callable[..., Any]] = field(default_factory=dict[str, Callable[..., Any]])
    embedded: bool = False
    """Whether it calls objects that only this program has, so that no other can host its runs."""

    @property
    def name(self) -> str:
        return self.loaded.workflow.name

    @cached_property
    def digest(self) -> str:
        """The same for any file or program that describes the same workflow."""
        return ir.digest(self.loaded.workflow)

    def __repr__(self) -> str:
        return f"<graphx.Workflow {self.name!r} {self.digest[:19]}>"


def load(reference: StrPath, *, directory: StrPath = ".", home: StrPath | None = None) -> Workflow:
    """Compile a file, a workflow's text, or the workflow of this name: the project's, the user's or a template.

    Raises InvalidWorkflow with every problem that was found.
    """
    read = load_text if isinstance(reference, str) and is_workflow_text(reference) else load_from_here
    return Workflow(read(os.fspath(reference), os.path.abspath(directory), os.fspath(home) if home else None))
