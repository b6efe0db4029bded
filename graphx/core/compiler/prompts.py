"""Prompt files, and the files that a prompt includes.

Each file is parsed once, and its expression takes the place of every `{% include %}` that names it. So the IR
holds the whole prompt, and the size that it would have is known before anything goes through it.
"""

from msgspec import Struct
from msgspec.structs import replace

from graphx.core.compiler.source import Document, Source, SourceReader
from graphx.core.expressions.parse import Parsed, parse_template
from graphx.core.expressions.tree import Expr
from graphx.protocol import limits
from graphx.protocol.errors import GraphXError


class Prompt(Struct, frozen=True):
    """`parsed.text` goes on with each file of `included`, which says at what offset that one begins."""

    parsed: Parsed
    included: tuple[tuple[int, Document], ...]


class _Piece(Struct):
    """One text. Its `files` and sizes count what it includes, directly or not."""

    parsed: Parsed
    files: dict[str, Document]
    characters: int
    parts: int


class Prompts:
    """The prompts of one workflow file."""

    def __init__(self, reader: SourceReader, workflow: Source) -> None:
        self._workflow = workflow
        self._reader = reader
        # By the name that was written, and the file in which it was.
        self._files: dict[tuple[str, str], Source] = {}
        self._pieces: dict[str, _Piece] = {}
        # Of all the files that were asked for, each time that it was.
        self.characters = 0

    def file(self, name: str) -> Source:
        source = self._file(name, self._workflow)
        if not source.document.text.strip():
            raise GraphXError("unreadable_file", f"{source.document.file} is empty", "write the prompt in it")
        self.characters += len(source.document.text)
        return source

    def parse(self, text: str, file: Source | None = None) -> Prompt:
        """`text` is that of a `file`, or else stands in the workflow."""
        whole = self._piece(text, (file or self._workflow,))
        self.characters += whole.characters - len(text)
        texts, faults, offsets = [text], list(whole.parsed.faults), dict(whole.parsed.offsets)
        included: list[tuple[int, Document]] = []
        start = len(text) + 1
        for key, document in whole.files.items():
            parsed = self._pieces[key].parsed
            faults += [replace(each, offset=start + each.offset) for each in parsed.faults]
            offsets |= {part: start + offset for part, offset in parsed.offsets.items()}
            included.append((start, document))
            texts.append(parsed.text)
            start += len(parsed.text) + 1
        return Prompt(Parsed("\0".join(texts), whole.parsed.expr, tuple(faults), offsets), tuple(included))

    def _file(self, name: str, origin: Source) -> Source:
        if (name, origin.key) not in self._files:
            self._files[name, origin.key] = self._reader.prompt(name, origin)
        return self._files[name, origin.key]

    def _piece(self, text: str, chain: tuple[Source, ...]) -> _Piece:
        """`chain` leads from the prompt to the file that has this text."""
        files: dict[str, Document] = {}
        characters, parts = len(text), 0

        def include(name: str) -> Expr:
            nonlocal characters, parts
            source = self._file(name, chain[-1])
            if source.key not in self._pieces:
                _refuse_endless((*chain, source))
                self._pieces[source.key] = self._piece(source.document.text, (*chain, source))
            piece = self._pieces[source.key]
            if source.key not in files:
                files.update({source.key: source.document, **piece.files})
            characters, parts = characters + piece.characters, parts + piece.parts
            _refuse_large(characters, parts)
            return piece.parsed.expr

        parsed = parse_template(text, include)
        if parsed.faults:
            # Its size would be one more fault in every file above it.
            return _Piece(parsed, files, len(text), 1)
        return _Piece(parsed, files, characters, parts + len(parsed.offsets) + 1)


def _refuse_endless(chain: tuple[Source, ...]) -> None:
    if any(each.key == chain[-1].key for each in chain[:-1]):
        names = " -> ".join(each.document.file for each in chain)
        raise GraphXError("recursive_include", f"a file includes itself: {names}", "remove this include")
    if len(chain) - 1 > limits.INCLUDE_DEPTH:
        cause = f"includes are nested more than {limits.INCLUDE_DEPTH} deep"
        raise GraphXError("limit", cause, "include the files side by side")


def _refuse_large(characters: int, parts: int) -> None:
    for size, most, what in (
        (characters, limits.RENDERED_CHARACTERS, "characters"),
        (parts, limits.TEMPLATE_TOKENS, "parts"),
    ):
        if size > most:
            cause = f"with its includes written out, this text has over {most:,} {what}"
            raise GraphXError("limit", cause, "include less, or attach large files with `files`")
