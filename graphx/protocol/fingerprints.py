"""Finding a secret's earlier value, which no process has any more, in text.

A fingerprint is the size, one byte of checksum and a salted hash of a plain form: the value, a line of it, or
a spelling of either. The checksum spares hashing most stretches of a text. Base64 and hex have no fingerprints,
as each checksum tells a little about the value; the text is decoded instead. A form that has been recognised is
known from then on, and is masked like any other.
"""

import hashlib
import re
import threading
from base64 import b64decode
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from graphx.protocol.masks import SHORTEST, WRAPPED_LINE, Form, Mask, Occurrence, forms_of, kin_of, readings
from graphx.protocol.values import Record

# Enough digits for the shortest value that is masked in these encodings.
_BASE64, _HEX = re.compile(rb"[\w+/-]{11,}"), re.compile(rb"[0-9a-fA-F]{16,}")
_STANDARD = bytes.maketrans(b"-_", b"+/")
_NO_BYTE = re.compile("[\ud800-\udc7f\udd00-\udfff]")
_WRAPPED = re.compile(rf"[\w+/-]{{{WRAPPED_LINE}}}\r?\Z")


class Fingerprint(Record, frozen=True, array_like=True):
    name: str
    check: str
    label: str
    size: int
    checksum: int
    digest: bytes


def fingerprints_of(name: str, check: str, value: str, salt: bytes) -> Iterator[Fingerprint]:
    """The hash of a form of less than `SHORTEST` characters would be as good as the form."""
    for text, form in Mask(each for each in forms_of(name, value) if each.label).forms.items():
        if not form.is_encoded and len(text) >= SHORTEST:
            data = _bytes(text)
            checksum = _running_checksums(data) & 0xFF
            yield Fingerprint(name, check, form.label, len(data), checksum, _digest(salt, data))


class RecognisingMask(Mask):
    """Also masks the values with these fingerprints, and learns their forms from the text that it sees."""

    def __init__(
        self, forms: Iterable[Form], public: Iterable[str], earlier: Collection[Fingerprint], salt: bytes
    ) -> None:
        super().__init__(forms, public)
        self._earlier, self._salt = earlier, salt
        self._by_digest = {each.digest: each for each in earlier}
        self._checksums = self._unknown_checksums()
        # The hex of a form, with room for its gaps.
        self.unknown_reach = 4 * (max(each.size for each in earlier) + WRAPPED_LINE)
        # A stream is settled and then masked, which need not search it twice.
        self._searched = ""
        self._lock = threading.RLock()

    def _unknown_checksums(self) -> dict[int, bytearray]:
        """For each size of a form that is yet to be recognised, a table that translates its checksums to 1."""
        tables: dict[int, bytearray] = defaultdict(lambda: bytearray(256))
        for digest in self._by_digest.keys() - {_digest(self._salt, _bytes(text)) for text in self.forms}:
            each = self._by_digest[digest]
            tables[each.size][each.checksum] = 1
        return tables

    def __bool__(self) -> bool:
        return True

    def without(self, forms: Collection[Form]) -> Mask:
        return RecognisingMask(super().without(forms).forms.values(), self.public, self._earlier, self._salt)

    def find(self, text: str) -> list[Occurrence]:
        self._learn(text)
        with self._lock:
            return super().find(text)

    def rest_at(self, text: str, start: int) -> Occurrence | None:
        with self._lock:
            return super().rest_at(text, start)

    def settled(self, text: str, earlier: str = "") -> int:
        """A form's beginning cannot be recognised, so the last line waits, with any base64 that leads to it."""
        if not self._checksums:
            with self._lock:
                return super().settled(text, earlier)
        limit = max(0, len(text) - self.unknown_reach)
        end = text.rfind("\n") + 1
        while end > limit and _WRAPPED.search(text, max(0, end - WRAPPED_LINE - 2), end - 1):
            end = text.rfind("\n", 0, end - 1) + 1
        self._learn(text)
        with self._lock:
            return super().settled(text[: max(end, limit)], earlier)

    def _learn(self, text: str) -> None:
        if not self._checksums or self._searched.startswith(text):
            return
        plain = [_bytes(each) for each in readings(text)]
        decoded = _decoded(plain)
        data = b"\0".join((*plain[:2], decoded, _decoded([decoded])))
        if found := self._recognise(data):
            with self._lock:
                self._hold([*self.forms.values(), *(each for form in found for each in kin_of(form))])
                self._checksums = self._unknown_checksums()
        self._searched = text

    def _recognise(self, data: bytes) -> set[Form]:
        """It hashes at most one stretch for each place and size, however many values there have been."""
        found: set[Form] = set()
        running = _running_checksums(data)
        for size, wanted in self._checksums.items():
            if size > len(data):
                continue
            # Byte `at` is the checksum of the stretch that begins there.
            checksums = (running ^ (running >> 8 * size)).to_bytes(len(data) + 1, "little")
            for hit in re.finditer(b"\1", checksums[: len(data) - size + 1].translate(wanted)):
                stretch = data[hit.start() : hit.start() + size]
                if each := self._by_digest.get(_digest(self._salt, stretch)):
                    text = stretch.decode(errors="surrogateescape")
                    found.add(Form(each.name, each.label, text, check=each.check))
        return found


def _running_checksums(data: bytes) -> int:
    """Byte `at` is the XOR of `data[at:]`. Arithmetic on one long integer is far quicker than a loop."""
    running, step = int.from_bytes(data, "little"), 1
    while step < len(data):
        running ^= running >> 8 * step
        step *= 2
    return running


def _decoded(texts: Iterable[bytes]) -> bytes:
    """What their runs of base64 and hex digits stand for, at whichever digit a group begins."""
    digits = b"".join({run for text in texts for run in _BASE64.findall(text)})
    hexes, standard = b"".join(_HEX.findall(digits)).decode(), digits.translate(_STANDARD)
    parts = [b64decode(standard[shift:] + b"A" * ((shift - len(digits)) % 4)) for shift in range(4) if digits]
    parts += (bytes.fromhex(hexes[shift:] + "0" * ((len(hexes) - shift) % 2)) for shift in range(2) if hexes)
    return b"\0".join(parts)


def _bytes(text: str) -> bytes:
    return _NO_BYTE.sub("?", text).encode(errors="surrogateescape")


def _digest(salt: bytes, data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=16, salt=salt).digest()
