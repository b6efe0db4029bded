"""What `graphx setup` does alike for every program that can be a controller."""

import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path

from graphx.adapters.files.packaged import packaged_folder
from graphx.protocol.errors import GraphXError
from graphx.protocol.findings import Finding
from graphx.protocol.values import Record


class Installed(Record, frozen=True):
    config: str
    config_changed: bool
    skill: str
    skill_changed: bool
    store: str
    env_vars: tuple[str, ...]
    # Copies of the skill's files that may have held the user's edits.
    saved: tuple[str, ...]


def check_names(names: Sequence[str]) -> None:
    for name in names:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            # What follows an `=` may be a secret, so it is not shown.
            cause = f"--env takes only a variable's name, not {name.partition('=')[0]!r} with a value or marks"
            raise GraphXError("invalid_input", cause, "write it like --env DEPLOY_TOKEN")


def install_skill(folder: Path) -> tuple[bool, tuple[str, ...]]:
    """Returns whether it changed, and the copies of files that GraphX had not written and has replaced."""
    stale, record = _stale_files(folder), folder / ".installed"
    installed = record.read_text(errors="replace").split() if record.is_file() else []
    saved: list[str] = []
    for source, target in stale:
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.is_file() and (digest := _digest(target)) not in installed:
            saved.append(shutil.copyfile(target, f"{target}.{digest[:8]}.saved"))
        shutil.copyfile(source, target)
        with record.open("a") as file:
            print(_digest(source), file=file)
    return bool(stale), tuple(saved)


def check_skill(name: str, folder: Path, fix: str) -> Finding:
    if not _stale_files(folder):
        return Finding(name, f"in {folder}")
    return Finding(name, f"{folder} {'differs from this version' if folder.exists() else 'is missing'}", fix)


def _digest(path: Path) -> str:
    return sha256(path.read_bytes()).hexdigest()


def _stale_files(folder: Path) -> list[tuple[Path, Path]]:
    packaged = packaged_folder("skills") / "graphx"
    pairs = [(each, folder / each.relative_to(packaged)) for each in sorted(packaged.rglob("*"))]
    return [
        (source, target)
        for source, target in pairs
        if source.is_file() and not (os.path.isfile(target) and target.read_bytes() == source.read_bytes())
    ]


def replace_file(path: Path, content: bytes) -> None:
    """At one instant, through any symlink, with the same mode. A new file is private."""
    target = Path(os.path.realpath(path))
    target.parent.mkdir(0o700, parents=True, exist_ok=True)
    if target.exists():
        # A rename would get past a file that its owner made read-only.
        target.open("ab").close()
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".graphx-") as folder:
        draft = Path(folder, target.name)
        draft.touch(0o600)
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
