"""The names under which a workflow refers to Python callables."""

import os
import sys
import sysconfig
from collections.abc import Callable
from functools import cache, partial
from operator import attrgetter
from typing import Any

from graphx.adapters.host.functions.executor import REGISTERED


class References:
    def __init__(self, base: str) -> None:
        self.callables: dict[str, Callable[..., Any]] = {}
        self.embedded = False
        self._by_identity: dict[int, str] = {}
        self._source = cache(partial(_source, base=base))

    def to(self, function: Callable[..., Any], place: str) -> str:
        """A reference that any host can import, if there is one. `place` tells nameless callables apart."""
        if id(function) not in self._by_identity:
            reference = self._importable(function)
            if reference is None:
                self.embedded = True
                name = getattr(function, "__name__", "")
                reference = REGISTERED + name
                if not name.isidentifier() or reference in self.callables:
                    reference = f"{REGISTERED}the function at {place.replace(':', '_')}"
            self._by_identity[id(function)], self.callables[reference] = reference, function
        return self._by_identity[id(function)]

    def _importable(self, function: Callable[..., Any]) -> str | None:
        module, name = getattr(function, "__module__", None), getattr(function, "__qualname__", "<nameless>")
        try:
            if module is None or attrgetter(name)(sys.modules[module]) is not function:
                return None
        except KeyError, AttributeError:
            return None
        source = self._source(module)
        return source and f"{source}:{name}"


def _source(module: str, base: str) -> str | None:
    """How a fresh process that looks from `base` finds a module."""
    if module.partition(".")[0] in sys.stdlib_module_names:
        return module
    file = getattr(sys.modules[module], "__file__", None) or ""
    # Importing a script would run it again.
    if module in ("__main__", "__mp_main__") or not file.endswith(".py") or not os.path.isfile(file):
        return None
    file = os.path.realpath(file)
    is_package = os.path.basename(file) == "__init__.py"
    stem = os.path.dirname(file) if is_package else file.removesuffix(".py")
    in_package = is_package or "." in module
    libraries = [os.path.realpath(sysconfig.get_path(name)) for name in ("purelib", "platlib")]
    if any(stem == os.path.join(root, *module.split(".")) for root in [*libraries, *[base] * in_package]):
        return module
    return None if in_package else os.path.relpath(file, base)
