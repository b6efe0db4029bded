"""The environment in which code in a worktree runs that worktree, and not the checkout that it came from.

Variables are pointed at the worktree here. Python's editable installs are covered by `site_hook` and `venvs`,
and copied files by `repointing`.
"""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache

from graphx.adapters.host.workspace.disk import faults
from graphx.adapters.host.workspace.repository import git_directory
from graphx.adapters.host.workspace.site_hook import is_within
from graphx.adapters.host.workspace.stamps import stamp_of
from graphx.adapters.host.workspace.twins import Twins
from graphx.adapters.host.workspace.venvs import check_hook, hooks_of, is_venv, layer_over, user_layer
from graphx.protocol.workspace import Place

# Lists of the places where programs, libraries and modules are looked for.
SEARCH_PATH = re.compile(
    r"(|PYTHON|MYPY|NODE_|CLASS|C|(C|CPLUS)_INCLUDE_|(|LD_|DYLD_)LIBRARY_|PKG_CONFIG_|CMAKE_PREFIX_)PATH"
    r"|PERL5LIB|RUBYLIB"
)
_VENVS = ("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT")
# Git sets these for a hook, which may start a run. Each with its value below the top of a checkout.
_GIT_PATHS = {
    "GIT_WORK_TREE": "",
    "GIT_DIR": "/.git",
    "GIT_COMMON_DIR": "/.git",
    "GIT_INDEX_FILE": "/.git/index",
}
# These say where the user, the shell and the agents keep their own state.
_UNTOUCHED = frozenset(["HOME", "PWD", "OLDPWD", "_", "TMPDIR", "CODEX_HOME"])
_UNTOUCHED_PREFIXES = ("GRAPHX_", "XDG_", "DIRENV_")


def environment(place: Place, inherited: Mapping[str, str]) -> dict[str, str]:
    """The variables to set over `inherited`. There are none for the run's own workspace."""
    if not place.is_worktree or not git_directory(os.fsencode(place.root)):
        return {}
    with faults(f"prepare the environment of {place.root}"):
        twins = Twins(place)
        wanted = {
            name: _repointed(twins, name, value)
            for name, value in inherited.items()
            if name not in _UNTOUCHED and not name.startswith(_UNTOUCHED_PREFIXES)
        }
        if os.path.exists(twins.hook_folder + "/sitecustomize.py"):
            wanted["PYTHONPATH"] = os.pathsep.join(filter(None, [twins.hook_folder, wanted.get("PYTHONPATH")]))
            if base := user_layer(twins, inherited):
                wanted |= {
                    "PYTHONUSERBASE": base,
                    "PATH": f"{base}/bin{os.pathsep}{wanted.get('PATH', os.defpath)}",
                }
    return {name: value for name, value in wanted.items() if value != inherited.get(name)}


def environment_of_node(place: Place, inherited: Mapping[str, str], own: Mapping[str, str]) -> dict[str, str]:
    """A node's own variables win. Its search paths are redirected too, or they would hide the redirection."""
    paths = {name: value for name, value in own.items() if SEARCH_PATH.fullmatch(name)}
    redirected = environment(place, {**inherited, **paths})
    return {**redirected, **own, **{name: redirected[name] for name in paths.keys() & redirected.keys()}}


def check_environment(twins: Twins, inherited: Mapping[str, str]) -> None:
    """Refuse what leads to ignored files that the worktree lacks, such as the user's own build."""
    for name in filter(SEARCH_PATH.fullmatch, inherited):
        for entry in filter(os.path.isabs, inherited[name].split(os.pathsep)):
            path = os.path.realpath(entry)
            if twins.is_left_behind(path) and not twins.is_dependency(path):
                raise twins.refusal(name, entry, f"{twins.copy_fix(path)}, or take it out of {name}")
            if name == "PATH" and is_venv(venv := os.path.dirname(path)) and not twins.of(venv):
                for hook, text in hooks_of(venv).items():
                    check_hook(twins, hook, text)


def _repointed(twins: Twins, name: str, value: str) -> str:
    if name in _GIT_PATHS:
        return twins.root + _GIT_PATHS[name]
    if name in _VENVS and os.path.isabs(value):
        return twin_venv(twins, os.path.realpath(value)) or value
    if SEARCH_PATH.fullmatch(name):
        entries = value.split(os.pathsep)
        return os.pathsep.join(each for entry in entries for each in _searched(twins, name, entry))
    # A file that the user's variable names, such as a log, may not exist yet. It stays where they expect it.
    paths = twins.named_in(value)
    is_movable = all(twins.of(path) or (os.path.isfile(path) and twins.is_code(path)) for path in paths)
    return twins.repointed(value) if is_movable else value


def _searched(twins: Twins, name: str, entry: str) -> list[str]:
    """What to search in place of one entry."""
    if not os.path.isabs(entry):
        return [entry]
    path = os.path.realpath(entry)
    if name == "PATH" and path.endswith("/bin") and is_venv(venv := os.path.dirname(path)):
        found = twin_venv(twins, venv)
        return [found + "/bin"] if found else [entry]
    if (inner := twins.inner(path)) is not None:
        is_lent = twins.is_left_behind(path) and twins.is_dependency(path)
        if twins.is_left_behind(path) and not is_lent:
            twins.note_cut(path)
        return [twins.root + inner, entry] if is_lent else [twins.root + inner]
    return [*_linked_programs(twins, path), entry] if name == "PATH" else [entry]


def twin_venv(twins: Twins, venv: str) -> str | None:
    """The worktree's copy of a venv, or its layer over one. None if the venv can be used as it is."""
    twin = twins.of(venv)
    # A venv that no rule ignores is part of the revision, so its twin was not repointed.
    if twin and is_venv(twin) and not any(map(twins.leads_out, hooks_of(twin).values())):
        return twin
    return layer_over(twins, venv) if is_venv(venv) else None


def _linked_programs(twins: Twins, folder: str) -> list[str]:
    """A folder with the twins of the programs that `folder` links into the checkout, as `npm link` does."""
    links = _links_into(folder, twins.origin, stamp_of(os.fsencode(folder)))
    found = {name: twin for name, target in links if (twin := twins.of(target))}
    shadow = f"{twins.folder}/programs{folder}"
    for name, twin in found.items():
        os.makedirs(shadow, exist_ok=True)
        with suppress(FileExistsError):
            os.symlink(twin, f"{shadow}/{name}")
    return [shadow] if found else []


@lru_cache(maxsize=256)
def _links_into(folder: str, origin: str, _stamp: int) -> list[tuple[str, str]]:
    try:
        links = [(entry.name, os.path.realpath(entry)) for entry in os.scandir(folder) if entry.is_symlink()]
    except OSError:
        return []
    return [(name, target) for name, target in links if is_within(target, origin)]
