"""Reads a project's `.graphx/config.toml`."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
lazy import tomllib

from graphx.adapters.files.documents import read_text
from graphx.adapters.files.settings import home_folder
from graphx.protocol.errors import GraphXError
from graphx.protocol.project import CONFIG, Project
from graphx.protocol.values import Json, JsonObject
lazy from graphx.core.wording import as_list, as_mapping, correction, shown

_EXAMPLES = {"setup": 'setup = "npm ci"', "copy": 'copy = [".env"]', "test": 'test = "npm test"'}


def up_to_the_top(directory: str) -> list[Path]:
    """A directory and those above it, as far as the top of its repository."""
    start = Path(directory).resolve()
    chain = [start, *start.parents]
    return chain[: 1 + next((depth for depth, each in enumerate(chain) if _is_top(each)), 0)]


def _is_top(folder: Path) -> bool:
    """An empty `.git`, as sandboxes leave, is no repository."""
    return os.path.isfile(folder / ".git") or os.path.lexists(folder / ".git/HEAD")


def read_project(directory: str) -> Project | None:
    """The nearest settings, as the user's checkout has them now."""
    folders = up_to_the_top(directory)
    if not (folder := project_folder(folders)):
        return None
    settings = _settings(str(folder / CONFIG))
    copy = tuple(_from_the_top(each, folder.relative_to(folders[-1])) for each in settings.get("copy", ()))
    setup, test = (_command(settings.get(key, "")) for key in ("setup", "test"))
    return Project(setup, test, copy, os.path.relpath(folder, folders[0]))


def project_folder(folders: list[Path]) -> Path | None:
    found = (each for each in folders if os.path.lexists(each / CONFIG) and not holds_user_settings(each))
    return next(found, None)


def holds_user_settings(folder: Path) -> bool:
    """Those have the same name as a project's."""
    return home_folder(str(folder / ".graphx")) in (home_folder(), home_folder("~/.graphx"))


def _command(value: Json) -> tuple[str, ...] | str:
    return value.strip() if isinstance(value, str) else tuple(value)


def _from_the_top(glob: str, folder: Path) -> str:
    """As in a `.gitignore` in that folder, a glob with no slash in it matches at any depth."""
    if not folder.parts:
        return glob
    sign, glob = ("!", glob[1:]) if glob.startswith("!") else ("./", glob)
    prefix = re.sub(r"[*?[\\]", r"\\\g<0>", str(folder))
    return f"{sign}{prefix}/{glob.removeprefix('./') if '/' in glob.rstrip('/') else '**/' + glob}"


def _settings(path: str) -> JsonObject:
    text = read_text(path)
    try:
        settings = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        cause, _, place = str(error).rpartition(" (at ")
        line = found[0] if (found := re.search(r"\d+", place)) else text.rstrip().count("\n") + 1
        fix = f"write each key once, with text in straight quotes, as in {_EXAMPLES['test']}"
        raise GraphXError("invalid_config", f"{path}:{line}: this is not TOML ({cause})", fix) from None
    for key, cause, fix in _faults(settings):
        found = re.search(rf"""^[ \t\["']*{re.escape(key)}["' \t]*[=.\]]""", text, re.MULTILINE)
        line = text.count("\n", 0, found.start() if found else 0) + 1
        raise GraphXError("invalid_config", f"{path}:{line}: {cause}", fix)
    return settings


def _faults(settings: JsonObject) -> Iterator[tuple[str, str, str]]:
    for key, value in settings.items():
        words = [value] if isinstance(value, str) and key != "copy" else as_list(value)
        if key not in _EXAMPLES:
            fix = "put setup, copy and test at the top, under no heading"
            yield (
                key,
                f'there is no key "{key:.60}"',
                fix if as_mapping(value) else correction(key, [*_EXAMPLES]),
            )
        elif words is None or not all(isinstance(each, str) and "\0" not in each for each in words):
            wanted = "a list of text" if key == "copy" else "text, or a list of text"
            yield key, f"`{key}` must be {wanted}", f"write {_EXAMPLES[key]}"
        elif key == "copy":
            for glob in words:
                if not glob or glob.startswith(("/", "~/")) or ".." in glob.split("/"):
                    cause = f"`copy` names {shown(glob)}, which is not in the project"
                    yield key, cause, "use a path from the folder that holds .graphx"
        elif words is value and words and not re.fullmatch(r"\S+|\S*/.*", words[0]):
            cause = f"`{key}` is a list, so it names one program, which cannot be {shown(words[0])}"
            yield key, cause, "give each word an entry, or write text with && between the commands"
