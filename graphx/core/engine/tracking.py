"""Records that report their own changes, so that no rule can change one and leave it unsaved."""

from typing import TYPE_CHECKING, ClassVar, Self

from msgspec import Struct
from msgspec.structs import force_setattr


class Tracked(Struct, dict=True):
    """Once it is watched, assigning to a stored field puts its key in `changed`. A copy is not watched.

    A field's value is replaced and never changed in place, unless it is itself `Tracked`.
    """

    # The fields that may hold a `Tracked`, and those that are not stored.
    PARTS: ClassVar[tuple[str, ...]] = ()
    UNSTORED: ClassVar[frozenset[str]] = frozenset()
    _changed: ClassVar[dict[str, None] | None] = None
    _key: ClassVar[str] = ""

    def watch(self, changed: dict[str, None], key: str) -> None:
        own = vars(self)
        own["_changed"], own["_key"] = changed, key
        for name in self.PARTS:
            if (part := getattr(self, name)) is not None:
                part.watch(changed, key)

    def refresh(self, stored: Self) -> None:
        """Take on what another process has stored. Whatever refers to this record or its parts still does."""
        for name in self.__struct_fields__:
            own, new = getattr(self, name), getattr(stored, name)
            if name in self.PARTS and own is not None:
                own.refresh(new)
            elif name not in self.UNSTORED:
                force_setattr(self, name, new)

    # Hidden from the type checker, which would otherwise allow any attribute.
    if not TYPE_CHECKING:

        def __setattr__(self, name, value):
            if getattr(self, name) is not value:
                force_setattr(self, name, value)
                if (changed := self._changed) is not None and name not in self.UNSTORED:
                    changed[self._key] = None
                    if name in self.PARTS:
                        self.watch(changed, self._key)


class StoredState(Tracked, omit_defaults=True, rename="camel"):
    """The part of a record that is stored as JSON."""


class Entity(Tracked, eq=False):
    """A record with a row of its own. It is equal only to itself."""

    if TYPE_CHECKING:

        def __hash__(self) -> int: ...
