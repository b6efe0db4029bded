"""Judging a commit by its receipt, with git alone."""

import json

import msgspec

from graphx.protocol.errors import GraphXError
from graphx.protocol.receipts import (
    FETCHED_NOTES_REF,
    NOTES_REF,
    PAYLOAD_TYPE,
    PREDICATE_TYPE,
    STATEMENT_TYPE,
    Commit,
    Envelope,
    Notary,
    Receipt,
    Verification,
)
from graphx.protocol.values import Json, JsonObject

_RUN_AGAIN = "run a workflow with a verifier on these files, with `--branch NAME --base REV`"
_FETCH = f"git fetch origin +{NOTES_REF}:{FETCHED_NOTES_REF.format(remote='origin')}"


def verify(
    notary: Notary, directory: str, revision: str, given: bytes | None, allowed_signers: bytes | None
) -> Verification:
    """`given` is a receipt to use in place of the commit's note."""
    if not (commit := notary.commit(directory, revision)):
        raise GraphXError("invalid_input", f"{revision!r} names no commit", "name a branch, or fetch it")
    documents = _notes(notary, directory, commit.id) if given is None else [given]
    found = [
        _judge(notary, directory, commit, each, allowed_signers, is_given=given is not None)
        for each in documents
    ]
    if found:
        return next(filter(None, found), found[0])
    fix = f"fetch the notes with `{_FETCH}`, give one with `--receipt`, or {_RUN_AGAIN}"
    return Verification(False, commit.id, f"it has no receipt under {NOTES_REF}", fix)


def _judge(
    notary: Notary,
    directory: str,
    commit: Commit,
    document: bytes,
    allowed_signers: bytes | None,
    *,
    is_given: bool,
) -> Verification:
    run = signer = None
    try:
        statement, envelope = _opened(document)
        receipt = _receipt(statement)
        run, twin = receipt.predicate.run, _require_same_files(notary, directory, receipt, commit)
        if allowed_signers is not None:
            if not envelope and (is_given or twin):
                envelope = _signed_form(_notes(notary, directory, twin or commit.id), statement)
            signer = _signer(notary, envelope, allowed_signers)
        if objection := receipt.objection():
            raise _refusal(objection, _RUN_AGAIN)
    except GraphXError as error:
        if error.code not in ("unverified", "bad_signature"):
            raise
        return Verification(False, commit.id, error.cause, error.fix, signer, run)
    count = sum(each.vouches for each in receipt.predicate.checks)
    reason = f"{count} verifier{'s' * (count > 1)} passed on exactly its files"
    return Verification(True, commit.id, f"{reason}, as {twin[:12]}" if twin else reason, "", signer, run)


def _refusal(cause: str, fix: str) -> GraphXError:
    return GraphXError("unverified", cause, fix)


def _unreadable(why: object) -> GraphXError:
    return _refusal(f"that is not a GraphX receipt ({why})", "use what `graphx receipt RUN --json` prints")


def _notes(notary: Notary, directory: str, commit: str) -> list[bytes]:
    """This repository's own first."""
    return list(filter(None, (notary.note(directory, commit), *notary.fetched_notes(directory, commit))))


def _opened(document: bytes) -> tuple[Json, Envelope | None]:
    """The statement, and its envelope if it came in one."""
    try:
        # Unlike msgspec, this reads a file that a Windows shell has saved.
        data = msgspec.convert(json.loads(document), JsonObject)
        if "payload" not in data:
            return data, None
        envelope = msgspec.convert(data, Envelope)
        if envelope.payload_type != PAYLOAD_TYPE:
            raise _unreadable(f"its payload is not {PAYLOAD_TYPE}")
        return json.loads(envelope.payload), envelope
    except (ValueError, msgspec.ValidationError, RecursionError) as error:
        raise _unreadable(error) from None


def _receipt(statement: Json) -> Receipt:
    try:
        receipt = msgspec.convert(statement, Receipt)
    except (ValueError, msgspec.ValidationError) as error:
        raise _unreadable(error) from None
    if (receipt.type, receipt.predicate_type) != (STATEMENT_TYPE, PREDICATE_TYPE):
        raise _unreadable(f"it is not an in-toto Statement v1 with the predicate {PREDICATE_TYPE}")
    return receipt


def _require_same_files(notary: Notary, directory: str, receipt: Receipt, commit: Commit) -> str | None:
    """The receipt's commit, if that is another with the same tree."""
    if not receipt.commit:
        return None
    if receipt.commit == commit.id:
        if receipt.subject[0].digest.get("gitTree", commit.tree) != commit.tree:
            raise _refusal("the receipt names this commit, but is about other files", _RUN_AGAIN)
        return None
    other, about = notary.commit(directory, receipt.commit), f"the receipt is about {receipt.commit[:12]}"
    if not other or other.id != receipt.commit:
        raise _refusal(f"{about}, another commit", "give this commit's receipt, or fetch that one to compare")
    if other.tree != commit.tree:
        raise _refusal(f"{about}, which has other files", f"verify that commit, or {_RUN_AGAIN}")
    return other.id


def _signed_form(notes: list[bytes], statement: Json) -> Envelope | None:
    """A note's signature also serves a file that says exactly the same."""
    signed = [(noted, envelope) for noted, envelope in map(_opened, notes) if envelope]
    envelope = next((envelope for noted, envelope in signed if noted == statement), None)
    if signed and not envelope:
        raise _refusal("the receipt is not the one that was signed", "leave `--receipt` out to use the note")
    return envelope


def _signer(notary: Notary, envelope: Envelope | None, allowed_signers: bytes) -> str:
    fix = "give git an SSH signing key, then use `graphx receipt RUN` with `--keep`, `--push` or `--signed`"
    refusal = _refusal("the receipt is not signed", fix)
    for signature in envelope.signatures if envelope else ():
        assert envelope
        try:
            return notary.signer(envelope.signed_bytes, signature.sig, allowed_signers)
        except GraphXError as error:
            refusal = error
    raise refusal
