"""Looking into a run's artifacts."""

import json
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from graphx.application.client.base import Verbs
from graphx.application.exposure import why_hidden
from graphx.application.lookup import find_run
from graphx.application.secrets import Secrets
from graphx.protocol.artifacts import ArtifactFile
from graphx.protocol.errors import GraphXError


class Browsing(Verbs):
    def artifacts(self, reference: str, limit: int) -> list[ArtifactFile]:
        """The first files of the folder, by name."""
        folder, secrets = self._folder(reference)
        return [ArtifactFile(secrets.mask(name), size) for name, size in islice(_files(folder), limit)]

    def artifact_text(self, reference: str, name: str, limit: int) -> str:
        content, secrets = self._read(reference, name, limit)
        # The bytes are masked already, but not a secret in UTF-16.
        return secrets.mask(content.decode(json.detect_encoding(content), "replace"))

    def artifact_bytes(self, reference: str, name: str, limit: int) -> bytes:
        return self._read(reference, name, limit)[0]

    def _read(self, reference: str, name: str, limit: int) -> tuple[bytes, Secrets]:
        """A whole file, as a secret could be cut in two. A link that leaves the folder is refused."""
        folder, secrets = self._folder(reference)
        try:
            path = os.path.realpath(os.path.join(folder, name), strict=True)
            found = os.stat(path)
            if not (folder and path.startswith(f"{os.path.realpath(folder)}/") and stat.S_ISREG(found.st_mode)):
                raise GraphXError("invalid_input", f"{name} is not a file in the run's artifacts")
            if found.st_size > limit:
                raise GraphXError("invalid_input", f"{name} is too large to show", f"open it in {folder}")
            with open(path, "rb") as file:
                masked = secrets.mask(file.read(limit).decode(errors="surrogateescape"))
                return masked.encode(errors="surrogateescape"), secrets
        except (OSError, ValueError) as error:
            why = error.strerror if isinstance(error, OSError) else error
            raise GraphXError("invalid_input", f"cannot read the artifact {name}: {why}") from None

    def _folder(self, reference: str) -> tuple[str, Secrets]:
        with self._services.store.read() as reader:
            run = find_run(reader, reference)
            secrets = Secrets.of(self._services, reader.workflow(run.digest), run)
        folder = run.state.artifacts
        if why_hidden(self._services, secrets, run) and any(_files(folder)):
            cause = "the artifacts may hold a secret that cannot be masked here"
            raise GraphXError("secrets", cause, f"open them in {folder}")
        return folder, secrets


def _files(folder: str) -> Iterator[tuple[str, int]]:
    for parent, folders, names in os.walk(folder):
        folders.sort()
        for path in (os.path.join(parent, name) for name in sorted(names)):
            # A node may be removing it.
            with suppress(OSError):
                yield os.path.relpath(path, folder), os.lstat(path).st_size
