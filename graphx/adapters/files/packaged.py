"""The folders that stand beside the package in a checkout, and inside it in a wheel."""

from pathlib import Path
from typing import Literal

_PACKAGE = Path(__file__).parents[2]


def packaged_folder(name: Literal["migrations", "schemas", "skills"]) -> Path:
    installed = _PACKAGE / "_data" / name
    return installed if installed.is_dir() else _PACKAGE.parent / name
