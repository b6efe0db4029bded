"""Gemini CLI's home for one turn: settings of its own, and links to all else in the user's.

Only a file of settings can turn on its sandbox, or stop it from deleting another node's new session as empty.
"""

import json
import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from glob import escape
from hashlib import sha256
from pathlib import Path

from graphx.protocol.errors import GraphXError
from graphx.protocol.tasks import Job
from graphx.protocol.values import Json, JsonObject

HOME_VARIABLE = "GEMINI_CLI_HOME"
# Its sandbox makes these in its directory, empty, where they are missing.
_STUBS = (".gitignore", ".geminiignore", ".git")
# The last is a cache of the marks.
_OWN = ("settings.json", "tmp", "projects.json")
_INSTRUCTIONS = "GEMINI.md"
_MARK = ".project_root"
_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.S)


def chosen_login(variables: Mapping[str, str]) -> Json:
    with suppress(KeyError, TypeError, GraphXError):
        return _settings(_users_home(variables))["security"]["auth"]["selectedType"]
    return None


def _users_home(variables: Mapping[str, str]) -> Path:
    return Path(variables.get(HOME_VARIABLE) or variables.get("HOME") or Path.home()).absolute()


def _settings(home: Path) -> JsonObject:
    file = home / ".gemini" / "settings.json"
    try:
        return dict(json.loads(_STRING_OR_COMMENT.sub(lambda found: found[1] or "", file.read_text())))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, TypeError) as error:
        raise GraphXError("cannot_start", f"cannot read {file}: {error}", "make it a JSON object") from None


class GeminiHome:
    def __init__(self, job: Job, variables: Mapping[str, str]) -> None:
        self._job = job
        self._users = _users_home(variables)
        self._own = Path(f"{job.files}.gemini").absolute()
        self._sessions = self._users / ".gemini" / "tmp"
        self._empty_session = Path(f"{job.files}.session")

    def make(self, *, with_sandbox: bool, is_reader: bool) -> Path:
        self.tidy()
        users, own, settings = self._users, self._own, _settings(self._users)
        try:
            settings["general"] = {**settings.get("general", {}), "sessionRetention": {"enabled": False}}
            if is_reader:
                # A project's `.env` can name code to load.
                settings["advanced"] = {**settings.get("advanced", {}), "ignoreLocalEnv": True}
            self._claim_folder()
            # Its sandbox cannot mount a link there.
            (own / ".gemini" / "tmp").mkdir(parents=True)
            shared = [each for each in (users / ".gemini").iterdir() if not each.name.startswith(_OWN)]
            for entry in filter(
                Path.exists, (*shared, *self._sessions.iterdir(), users / ".agents", users / ".env")
            ):
                (own / entry.relative_to(users)).symlink_to(entry)
            if with_sandbox:
                self._require_sandbox_left_on()
                settings["security"] = {**settings.get("security", {}), "toolSandboxing": True}
                missing = [name for name in _STUBS if not os.path.lexists(Path(self._job.directory, name))]
                (own / "stubs").write_text("\n".join(missing))
            (own / ".gemini" / "settings.json").write_text(json.dumps(settings))
        except (OSError, TypeError) as error:
            cause = f"{self._job.path}: cannot set up Gemini CLI from {users}/.gemini: {error}"
            raise GraphXError("cannot_start", cause) from None
        return own

    def _require_sandbox_left_on(self) -> None:
        """The project's settings outrank these, and an agent can write them."""
        here = Path(self._job.directory)
        if not {**_settings(here).get("security", {})}.get("toolSandboxing", True):
            raise GraphXError(
                "cannot_start",
                f"{self._job.path}: {here}/.gemini/settings.json turns off the sandbox of Gemini CLI",
                "take `security.toolSandboxing` out, or give the node `options: {permissions: all}`",
            )

    def project_settings(self) -> Path | None:
        """A file other than the user's own that it would take settings from, if it trusted its directory."""
        here = Path(self._job.directory).resolve()
        files = [here / ".gemini/settings.json", *(each / ".gemini/.env" for each in (here, *here.parents))]
        users = self._users.resolve() / ".gemini"
        return next((each for each in files if each.parent != users and os.path.exists(each)), None)

    def add_project_instructions(self) -> None:
        """To the user's own, which are all that it reads without trust."""
        own = self._own / ".gemini" / _INSTRUCTIONS
        root, here = Path(self._job.place.root), Path(self._job.directory)
        folders = [each for each in (*reversed(here.parents), here) if each.is_relative_to(root)]
        texts: list[bytes] = []
        for file in filter(os.path.isfile, (own, *(each / _INSTRUCTIONS for each in folders))):
            with suppress(OSError):
                texts.append(file.read_bytes())
        # It is a link to the user's file.
        own.unlink(missing_ok=True)
        own.write_bytes(b"\n\n".join(texts))

    def _claim_folder(self) -> None:
        """For this directory's sessions, in the user's home. Any Gemini CLI finds it by its mark."""
        here = os.path.realpath(self._job.directory)
        for mark in self._sessions.glob(f"*/{_MARK}"):
            with suppress(OSError):
                if mark.read_text().strip() == here:
                    return
        folder = self._sessions / f"graphx-{sha256(os.fsencode(here)).hexdigest()[:12]}"
        folder.mkdir(parents=True, exist_ok=True)
        # Whole at every moment, as another node may be doing the same.
        draft = folder / self._job.attempt
        draft.write_bytes(os.fsencode(here))
        draft.replace(folder / _MARK)

    def tidy(self) -> None:
        with suppress(OSError):
            for name in (self._own / "stubs").read_text().split():
                stub = Path(self._job.directory, name)
                with suppress(OSError):
                    if stub.is_dir():
                        stub.rmdir()
                    elif stub.stat().st_size == 0:
                        stub.unlink()
        shutil.rmtree(self._own, ignore_errors=True)

    def directory_of(self, session: str) -> str | None:
        with suppress(OSError):
            if file := self._file_of(session):
                return (file.parent.parent / _MARK).read_text().strip()
        return None

    def keep_empty_session(self, session: str) -> None:
        """Any Gemini CLI that starts in its directory deletes it, as long as no model has answered in it."""
        with suppress(OSError):
            if file := self._file_of(session):
                self._empty_session.write_text(json.dumps([str(file), file.read_text().partition("\n")[0]]))

    def restore_empty_session(self) -> None:
        with suppress(OSError, ValueError):
            path, heading = json.loads(self._empty_session.read_text())
            with open(path, "x") as file:
                file.write(f"{heading}\n")

    def _file_of(self, session: str) -> Path | None:
        """It keeps each directory's sessions apart, in files named for the start of their ids."""
        return next(self._sessions.glob(f"*/chats/session-*-{escape(session[:8])}.json*"), None)
