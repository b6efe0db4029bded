"""Masks the host's own stdout and stderr, to which functions, their loggers and their subprocesses write.

The two descriptors are led through a relay. `sys.stdout` and `sys.stderr` are wrapped as well, since in a
notebook or under a live display they lead elsewhere. The hosts of one process share all this.
"""

import codecs
import os
import select
import sys
import termios
import threading
import tty
from collections.abc import Generator, Iterable
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TextIO

from graphx.protocol.masks import Mask, MaskedStream

_CHUNK = 1 << 16
# A reader that has stopped must not keep the run from ending.
_DRAIN_SECONDS = 5

_lock = threading.Lock()
_masks: list[Mask] = []
_undo = ExitStack()


@contextmanager
def masking(mask: Mask) -> Generator[None]:
    with _lock:
        _masks.append(mask)
        if len(_masks) == 1:
            _divert()
    try:
        yield
    finally:
        with _lock:
            if len(_masks) == 1:
                _undo.close()
            _masks.remove(mask)


class _Filter:
    """The masks of all hosts, one after another. It keeps those that have left, for output that comes late."""

    def __init__(self) -> None:
        self._streams = {id(mask): MaskedStream(mask) for mask in _masks}
        self._turn = threading.RLock()

    def __call__(self, text: str, *, end: bool = False) -> str:
        with self._turn:
            for mask in [*_masks]:
                if id(mask) not in self._streams:
                    self._streams[id(mask)] = MaskedStream(mask)
            for stream in self._streams.values():
                text = stream.feed(text) + (stream.end() if end else "")
            return text


def _divert() -> None:
    _flush()
    # Sharing one relay keeps the order of what goes to one place.
    places: dict[tuple[int, int], list[int]] = {}
    for descriptor in (1, 2):
        with suppress(OSError):
            status = os.fstat(descriptor)
            places.setdefault((status.st_dev, status.st_ino), []).append(descriptor)
    for descriptors in places.values():
        _undo.callback(_Relay(descriptors).close)
    _undo.callback(_flush)
    for name in ("stdout", "stderr"):
        if stream := getattr(sys, name):
            _undo.callback(_Wrapper(name, stream).leave)


def _flush() -> None:
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError, ValueError):
            stream.flush()


class _Wrapper:
    def __init__(self, name: str, stream: TextIO) -> None:
        self._name, self._stream = name, stream
        self._filter: _Filter | None = _Filter()
        setattr(sys, name, self)

    def write(self, text: str) -> int:
        self._stream.write(self._filter(text) if self._filter else text)
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def leave(self) -> None:
        if getattr(sys, self._name) is self:
            setattr(sys, self._name, self._stream)
        # A logger may keep this stream for good.
        masks, self._filter = self._filter, None
        with suppress(OSError, ValueError):
            self._stream.write(masks("", end=True) if masks else "")


class _Relay:
    def __init__(self, descriptors: list[int]) -> None:
        self._descriptors, self._target = descriptors, os.dup(descriptors[0])
        self._source, self._sink = _channel(self._target)
        self._closing, self._drained = False, threading.Event()
        self._filter = _Filter()
        for descriptor in descriptors:
            os.dup2(self._sink, descriptor)
        threading.Thread(target=self._pump, name="graphx-output", daemon=True).start()

    def close(self) -> None:
        original = os.dup(self._target)
        # A child may hold the channel open, so a NUL marks the end of what is waited for.
        self._closing = True
        os.write(self._sink, b"\0")
        self._drained.wait(_DRAIN_SECONDS)
        for descriptor in self._descriptors:
            os.dup2(original, descriptor)
        os.close(original)
        os.close(self._sink)

    def _pump(self) -> None:
        decode = codecs.getincrementaldecoder(sys.getfilesystemencoding())("surrogateescape").decode
        while data := self._read():
            before, mark, after = data.rpartition(b"\0") if self._closing else (data, b"", b"")
            self._pass_on(self._filter(decode(before + after), end=bool(mark)))
            if mark:
                self._drained.set()
        self._pass_on(self._filter("", end=True))
        os.close(self._source)
        os.close(self._target)

    def _read(self) -> bytes:
        try:
            return os.read(self._source, _CHUNK)
        except OSError:
            # That is how a terminal ends.
            return b""

    def _pass_on(self, text: str) -> None:
        data = os.fsencode(text)
        with suppress(OSError):
            while data:
                select.select([], [self._target], [])
                data = data[os.write(self._target, data) :]


def _channel(target: int) -> tuple[int, int]:
    """A terminal stays a terminal of the same size, so that questions and the live display still work."""
    if not os.isatty(target):
        return os.pipe()
    source, sink = os.openpty()
    tty.setraw(sink)
    termios.tcsetwinsize(sink, termios.tcgetwinsize(target))
    return source, sink
