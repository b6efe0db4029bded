"""A worktree's layer over a virtual environment that has the user's checkout installed as editable.

The layer is a small environment of its own. It imports the packages of the original, and has its own scripts
and editable hooks. Unlike the site hook it holds when a command sets PYTHONPATH, and what is installed in the
worktree goes to the layer, so the user's environment never comes to point at a worktree.
"""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from glob import glob

from graphx.adapters.host.workspace.disk import write_file
from graphx.adapters.host.workspace.twins import Twins, runnable, text_of

LAYERS = "/venvs"
_QUESTION = """
import site, sys
finders = [vars(each) for name, each in list(sys.modules.items()) if "editable" in name]
finders += [getattr(each, "__dict__", "") for each in sys.meta_path]
user = (site.getuserbase(), site.getusersitepackages()) if site.ENABLE_USER_SITE else ("", "")
own = sys.base_prefix + "/lib/"
print("", *user, [[each for each in sys.path if not each.startswith(own)], finders], sep="\\0")
"""


def is_venv(folder: str) -> bool:
    return os.path.isfile(folder + "/pyvenv.cfg")


def is_editable_hook(name: str) -> bool:
    """For a file at the top of site-packages."""
    return name.endswith((".pth", ".start", ".egg-link")) or (name.endswith(".py") and name.startswith("_"))


def check_hook(twins: Twins, path: str, text: str) -> None:
    """Refuse an editable install that is served from ignored files which the worktree lacks."""
    for target in twins.named_in(text):
        if twins.is_left_behind(target) and not twins.is_dependency(target):
            fix = f"{twins.copy_fix(target)}, or install the project in the worktree"
            raise twins.refusal(f"the editable install {path}", target, fix)


def hooks_of(venv: str) -> dict[str, str]:
    """Their texts, by path."""
    paths = (f"{site}/{name}" for site in _sites(venv) for name in os.listdir(site) if is_editable_hook(name))
    return {path: text_of(path) for path in paths}


def layer_over(twins: Twins, venv: str) -> str | None:
    """Made on first use. None if nothing in the environment leads into the checkout."""
    layer = f"{twins.folder}{LAYERS}{venv}"
    if is_venv(layer):
        return layer
    hooks = hooks_of(venv)
    if not any(map(twins.leads_out, hooks.values())):
        return None
    with _drafted(layer) as draft:
        _copy_scripts(venv, layer, draft)
        _copy_hooks(twins, venv, hooks, draft)
        shutil.copyfile(venv + "/pyvenv.cfg", draft + "/pyvenv.cfg")
    return layer


def user_layer(twins: Twins, inherited: Mapping[str, str]) -> str | None:
    """The like for a Python outside any virtual environment: a user base that loads the site hook."""
    layer = f"{twins.folder}{LAYERS}/user-base"
    if os.path.isdir(layer):
        return layer
    python = shutil.which("python3", path=inherited.get("PATH", ""))
    if not python or is_venv(os.path.dirname(os.path.dirname(python))):
        return None
    variables = tuple(item for item in inherited.items() if item[0] != "PYTHONPATH")
    # In the user's checkout, since pyenv and its like choose a Python by the directory.
    base, site, imports = _ask_once((python,), variables, twins.origin, twins.root)
    if not base or not twins.leads_out(imports):
        return None
    with _drafted(layer) as draft:
        os.makedirs(draft + site[len(base) :])
        lines = f"import site; site.addsitedir({site!r})\n{twins.hook_folder}\n"
        _write(f"{draft}{site[len(base) :]}/original.pth", lines)
        for version in glob("lib/*", root_dir=base):
            if not os.path.exists(f"{draft}/{version}"):
                os.symlink(f"{base}/{version}", f"{draft}/{version}")
    return layer


@lru_cache(maxsize=256)
def _ask_once(python: tuple[str], variables: tuple[tuple[str, str], ...], folder: str, _for: str) -> list[str]:
    return ask(python, dict(variables), folder)


def ask(python: Sequence[str], variables: Mapping[str, str], folder: str) -> list[str]:
    """A Python's user base, its user site, and a text with every path that it imports from."""
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        done = subprocess.run(
            [*python, "-B", "-c", _QUESTION],
            cwd=folder,
            env=variables,
            input=b"",
            capture_output=True,
            timeout=30,
        )
        if len(answer := os.fsdecode(done.stdout).split("\0")[1:]) == 3:
            return answer
    return ["", "", ""]


@contextmanager
def _drafted(layer: str) -> Generator[str]:
    """A folder to fill, which then becomes `layer` all at once."""
    os.makedirs(os.path.dirname(layer), exist_ok=True)
    draft = tempfile.mkdtemp(dir=os.path.dirname(layer))
    try:
        yield draft
        os.rename(draft, layer)
    except OSError:
        shutil.rmtree(draft)
        # Another thread or host may have been quicker.
        if not os.path.isdir(layer):
            raise


def _sites(venv: str) -> list[str]:
    return [f"{venv}/{site}" for site in glob("lib/*/site-packages", root_dir=venv)]


def _copy_scripts(venv: str, layer: str, draft: str) -> None:
    os.mkdir(draft + "/bin")
    for name in os.listdir(venv + "/bin"):
        old, new = f"{venv}/bin/{name}", f"{draft}/bin/{name}"
        if venv in (text := text_of(old)):
            _write(new, runnable(text.replace(venv, layer), layer))
            shutil.copymode(old, new)
        elif text:
            # It may find its interpreter from its own real path.
            shutil.copy(old, new)
        elif name != "__pycache__":
            os.symlink(old, new)
    for name in set(os.listdir(venv)) & {"share", "include", "etc"}:
        os.symlink(f"{venv}/{name}", f"{draft}/{name}")
    os.symlink("lib", draft + "/lib64")


def _copy_hooks(twins: Twins, venv: str, hooks: dict[str, str], draft: str) -> None:
    for site in _sites(venv):
        os.makedirs(draft + site[len(venv) :])
        # Read first. Python does not read the .pth files of a directory that is added this way.
        # The site hook is for the paths that a program adds as it runs.
        _write(f"{draft}{site[len(venv) :]}/!original.pth", f"{twins.hook_folder}\n{site}\n")
    for path, text in hooks.items():
        if path.endswith(".pth"):
            lines = (_anchored(line, os.path.dirname(path)) for line in text.splitlines())
            _write(draft + path[len(venv) :], twins.repointed("\n".join(lines) + "\n"))
        elif path.endswith(".start") or twins.named_in(text):
            _write(draft + path[len(venv) :], twins.repointed(text))


def _anchored(line: str, site: str) -> str:
    is_path = line.strip() and not line.startswith(("#", "import ", "import\t"))
    return os.path.realpath(os.path.join(site, line.rstrip())) if is_path else line


def _write(path: str, text: str) -> None:
    write_file(path, os.fsencode(text))
