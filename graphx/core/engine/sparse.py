"""A list that holds only the entries that have been looked at."""

from collections.abc import Callable, Iterator, Sequence
from typing import overload


class SparseList[T](Sequence[T]):
    # Gives an entry that is not held.
    make: Callable[[int], T]

    def __init__(self) -> None:
        self.size = 0
        self.held: dict[int, T] = {}

    def append(self, entry: T) -> None:
        self.held[self.size] = entry
        self.size += 1

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[T]:
        return map(self._at, range(self.size))

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: int | slice) -> T | list[T]:
        found = range(self.size)[index]
        return self._at(found) if isinstance(found, int) else list(map(self._at, found))

    def _at(self, index: int) -> T:
        if index not in self.held:
            self.held[index] = self.make(index)
        return self.held[index]
