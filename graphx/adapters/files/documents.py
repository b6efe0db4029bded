"""Files as text, and YAML or JSON as data with positions."""

import json
import os

from graphx.protocol.errors import GraphXError, InvalidWorkflow
from graphx.protocol.limits import FILE_BYTES, MB
lazy from graphx.adapters.files.syntax import parse
lazy from graphx.core.compiler.source import Document


def read_text(path: str | os.PathLike[str]) -> str:
    """The text of a UTF-8, UTF-16 or UTF-32 file, without its byte-order mark and with `\\n` line ends."""
    try:
        with open(path, "rb") as file:
            content = file.read(FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise GraphXError("unreadable_file", f"cannot read {path}: {cause}", "check the path") from None
    if len(content) > FILE_BYTES:
        raise GraphXError("file_too_large", f"{path} is larger than {FILE_BYTES // MB} MB", "split it")
    try:
        return plain_text(content.decode(json.detect_encoding(content)))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        cause = f"{path}:{line}: byte 0x{error.object[error.start]:02x} is not {error.encoding.upper()} text"
        raise GraphXError("unreadable_file", cause, "save the file as UTF-8") from None


def plain_text(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def read_document(path: str | os.PathLike[str]) -> Document:
    """A YAML or JSON file. Its `data` is None if it is empty. Faults in its syntax raise InvalidWorkflow."""
    document = parse(read_text(path), os.fspath(path))
    if document.problems:
        raise InvalidWorkflow(document.problems)
    return document
