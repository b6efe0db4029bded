"""Sending notices to the user's command and to Apprise's services. A URL is a secret, and is never written."""

import json
import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

import msgspec
lazy import apprise

from graphx.adapters.host.durable import sync, write_durably
from graphx.protocol.limits import MB
from graphx.protocol.masks import MASK
from graphx.protocol.notices import Notice

NO_APPRISE = "Apprise is not installed"
_COMMAND = "command"
_OUTPUT_BYTES = 4096
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def log_of(home: str) -> str:
    return f"{home}/notify.log"


def service_for(url: str) -> Any:
    """None if Apprise has no such service, or cannot use the rest of the URL."""
    try:
        return apprise.Apprise.instantiate(url)  # pyright: ignore[reportUnknownMemberType]
    except Exception:
        return None


class FileNotifier:
    def __init__(self, home: str, command: str | Sequence[str], urls: Sequence[str], timeout: float) -> None:
        self._home, self._timeout = home, timeout
        self._command = ["/bin/sh", "-c", command] if command and isinstance(command, str) else [*command]
        self._urls = {f"urls[{index}]": url for index, url in enumerate(urls)}

    def channels(self) -> list[str]:
        return [_COMMAND] * bool(self._command) + [*self._urls]

    def send(self, channel: str, notice: Notice, secrets: Collection[str]) -> None:
        try:
            fault = (
                self._run(notice, secrets) if channel == _COMMAND else self._post(self._urls[channel], notice)
            )
        except (OSError, ValueError) as error:
            fault = f"it cannot be started: {error}"
        if fault:
            self._log(f"run {notice.run}, {notice.event}, {channel}: {fault}")

    def _run(self, notice: Notice, secrets: Collection[str]) -> str | None:
        environment = {name: value for name, value in os.environ.items() if name not in secrets}
        # Files and not pipes, so that it need not read, and may leave something running.
        with tempfile.TemporaryFile() as line, tempfile.TemporaryFile() as output:
            # In ASCII, so that no reader finds a line break in it.
            line.write(json.dumps(msgspec.to_builtins(notice)).encode() + b"\n")
            line.seek(0)
            process = subprocess.Popen(
                self._command,
                stdin=line,
                stdout=output,
                stderr=output,
                cwd=self._home,
                env=environment,
                start_new_session=True,
            )
            try:
                code = process.wait(self._timeout)
            except subprocess.TimeoutExpired:
                # It has not been reaped, so its group is still its own.
                with suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
                    process.wait()
                return f"it was stopped after {self._timeout:g}s"
            output.seek(0)
            said = output.read(_OUTPUT_BYTES).decode(errors="replace").strip()
        return f"exit code {code}" + (said and f": {said}") if code else None

    def _post(self, url: str, notice: Notice) -> str | None:
        try:
            import apprise
        except ImportError:
            return f"{NO_APPRISE}; install GraphX's `notify` extra"
        if (service := service_for(url)) is None:
            return "Apprise cannot use this URL"
        sender: Any = apprise.Apprise(service)
        body = "\n\n".join(filter(None, [notice.message, "\n".join(notice.commands)]))
        kind = {"succeeded": "success", "failed": "failure", "cancelled": "info"}.get(notice.status, "warning")
        # Apprise's own words may quote the URL, so only its verdict is kept.
        try:
            result = sender.notify(
                _CONTROLS.sub("", body), _CONTROLS.sub("", notice.title), kind, "text", timeout=self._timeout
            )
        except Exception as error:
            return f"Apprise raised {type(error).__name__}"
        return None if result else f"{service.service_name} did not take it ({result.status.name.lower()})"

    def _log(self, text: str) -> None:
        for url in self._urls.values():
            text = text.replace(url, MASK)
        line = _CONTROLS.sub("", " ".join(text.split()))[:500]
        with suppress(OSError):
            path = log_of(self._home)
            if os.path.exists(path) and os.path.getsize(path) > MB:
                os.replace(path, f"{path}.1")
            with open(
                os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "a", errors="replace"
            ) as log:
                log.write(f"{time.strftime('%Y-%m-%dT%H:%M:%SZ', time.gmtime())} {line}\n")

    def sent(self, run: str) -> set[tuple[str, str]]:
        try:
            with open(self._journal(run), "rb") as file:
                return msgspec.json.decode(file.read(), type=set[tuple[str, str]])
        except FileNotFoundError, msgspec.MsgspecError:
            return set()

    def note_sent(self, run: str, channel: str, notice: str) -> None:
        write_durably(
            os.fsencode(self._journal(run)), msgspec.json.encode(self.sent(run) | {(channel, notice)})
        )

    def _journal(self, run: str) -> str:
        return f"{self._home}/runs/{run}/notified"

    def owed(self) -> list[str]:
        folder = f"{self._home}/notifying"
        return os.listdir(folder) if os.path.isdir(folder) else []

    def set_owed(self, run: str, owed: bool) -> None:
        os.makedirs(folder := f"{self._home}/notifying", 0o700, exist_ok=True)
        if not owed:
            with suppress(FileNotFoundError):
                os.unlink(f"{folder}/{run}")
        elif not os.path.exists(f"{folder}/{run}"):
            open(f"{folder}/{run}", "wb").close()
            sync(os.fsencode(folder))
