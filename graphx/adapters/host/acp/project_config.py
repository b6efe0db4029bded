"""Takes back the `$schema` line that OpenCode v1 writes into a project's configuration as it loads it.

No setting stops that edit, and it would count as the node's.
"""

import re
import threading
from contextlib import suppress
from pathlib import Path

from graphx.protocol.tasks import Job

_NAMES = ("opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc")
_OPENING = re.compile(rb"\A(?:\xef\xbb\xbf)?\s*\{")
_EDITED_OPENING = b'{\n  "$schema": "https://opencode.ai/config.json",'
# Short, since another reader may measure the workspace at any moment.
_WATCH_SECONDS = 0.005


class ProjectConfig:
    """Watches from before OpenCode starts until `close`. It undoes that edit exactly, and no other."""

    def __init__(self, job: Job) -> None:
        directory = Path(job.directory)
        folders = [
            folder for folder in (directory, *directory.parents) if folder.is_relative_to(job.place.root)
        ]
        self._originals: dict[Path, bytes] = {}
        for path in (folder / name for folder in folders for name in _NAMES):
            with suppress(OSError):
                if _OPENING.match(text := path.read_bytes()) and _EDITED_OPENING not in text:
                    self._originals[path] = text
        self._closed = threading.Event()
        self._watching = threading.Thread(target=self._watch, daemon=True)
        self._watching.start()

    def close(self) -> None:
        self._closed.set()
        self._watching.join()
        self._undo()

    def _watch(self) -> None:
        while self._originals and not self._closed.wait(_WATCH_SECONDS):
            self._undo()

    def _undo(self) -> None:
        for path, original in self._originals.items():
            edited = _OPENING.sub(_EDITED_OPENING, original)
            with suppress(OSError):
                if path.read_bytes() == edited:
                    with path.open("r+b", buffering=0) as file:
                        # Padded, so that another OpenCode reads whole rules at every moment.
                        file.write(original.ljust(len(edited)))
                        file.truncate(len(original))
