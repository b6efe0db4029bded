"""Receipts: making, signing and keeping one, and judging a commit by it."""

from graphx.application.client.base import Verbs
from graphx.application.lookup import find_run
from graphx.protocol.errors import GraphXError
lazy from graphx.application.receipts import keep_receipt, receipt_of, signed
lazy from graphx.application.verifying import verify
lazy from graphx.protocol.receipts import Envelope, Kept, Receipt, Verification


class Attesting(Verbs):
    def receipt(self, reference: str) -> Receipt:
        return receipt_of(self._services, reference)

    def signed_receipt(self, reference: str) -> Envelope:
        self.require_person("sign a receipt")
        with self._services.store.read() as reader:
            origin = find_run(reader, reference).state.site.place.origin
        if envelope := signed(self._services, origin, self.receipt(reference)):
            return envelope
        fix = "set `gpg.format` to ssh, and `user.signingKey`"
        raise GraphXError("cannot_sign", f"git has no SSH signing key in {origin}", fix)

    def keep_receipt(self, reference: str) -> Kept:
        """Write the note again, as when the key was locked the first time."""
        self.require_person("sign a receipt")
        if (kept := keep_receipt(self._services, reference, replaces=True)).commit:
            return kept
        cause = f"run {reference} made no commit to keep a note on"
        raise GraphXError("invalid_input", cause, "save what `graphx receipt --json` prints")

    def push_receipt(self, reference: str, commit: str) -> str:
        """Send the note that was kept for a run's commit, and no other. Returns the remote's name."""
        self.require_person("push a receipt")
        with self._services.store.read() as reader:
            site = find_run(reader, reference).state.site
        return self._services.notary().send_note(site.place.origin, commit, site.destination)

    def verify(
        self, directory: str, revision: str, receipt: str | None = None, allowed_signers: str | None = None
    ) -> Verification:
        """The last two are paths of files. It does not open the store."""
        given = None if receipt is None else _read(receipt, "the receipt")
        signers = None if allowed_signers is None else _read(allowed_signers, "the allowed signers")
        return verify(self._services.notary(), directory, revision, given, signers)


def _read(path: str, what: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        cause = f"cannot read {what} in {path}: {error.strerror}"
        raise GraphXError("invalid_input", cause, "name a file that can be read") from None
