"""A receipt: an in-toto Statement on what checked a commit, and the port that keeps and signs it."""

from typing import Literal, Protocol

from msgspec import field

from graphx.protocol.branches import Branch
from graphx.protocol.values import NO_USAGE, Record, Usage
from graphx.protocol.workspace import Place
lazy from graphx.protocol.receipt_markdown import markdown

NOTES_REF = "refs/notes/graphx"
# A remote's notes are fetched beside the local ones, as git refuses to fetch into a ref that has diverged.
FETCHED_NOTES_REF = "refs/notes/remotes/{remote}/graphx"
STATEMENT_TYPE = "https://in-toto.io/Statement/v1"
PREDICATE_TYPE = "urn:graphx:receipt:v1"
PAYLOAD_TYPE = "application/vnd.in-toto+json"
# A signature that was made for anything else, such as a commit, is no signature of a receipt.
NAMESPACE = "graphx-receipt"

type Mismatch = Literal["differs", "unmeasured"]


class Check(Record, frozen=True):
    """What a verifier, a review, a gate or an approval said."""

    path: str
    type: str
    # `overridden` is a person's word in place of a verdict, and `error` means that it gave none.
    verdict: Literal["passed", "failed", "overridden", "error"]
    # Whether it looked at exactly the commit's files, and whether a no from it counts against them.
    exact: bool = False
    guards: bool = False
    command: str | None = None
    by: str | None = None
    note: str | None = None

    @property
    def vouches(self) -> bool:
        return self.type == "verifier" and self.verdict == "passed" and self.exact

    @property
    def is_unanswered(self) -> bool:
        """An approval whose time ran out. It counts as a no, which nobody gave."""
        return self.type == "approval" and self.verdict == "failed" and self.by is None

    @property
    def objects(self) -> bool:
        return self.verdict == "failed" and self.guards


class Override(Record, frozen=True):
    path: str
    by: str | None
    note: str | None


class Skipped(Record, frozen=True):
    path: str
    type: str
    reason: str | None


class Agent(Record, frozen=True):
    """All attempts of one `agent` or `llm` node with one model, over all rounds and items."""

    node: str
    provider: str | None
    model: str | None
    # Whether the provider named the model. Otherwise it is the one that the workflow asked for.
    model_reported: bool
    attempts: int
    usage: Usage
    kept_from: str | None = None


class WorkflowId(Record, frozen=True):
    name: str
    digest: str


class Predicate(Record, frozen=True):
    run: str
    workflow: WorkflowId
    # `success` or `failure`, or without an outcome the run's status.
    outcome: str
    checks: tuple[Check, ...]
    approvals: tuple[Check, ...]
    overrides: tuple[Override, ...] = ()
    skipped: tuple[Skipped, ...] = ()
    agents: tuple[Agent, ...] = ()
    usage: Usage = NO_USAGE
    # Why no check can be about exactly the commit's files, if that is so.
    mismatch: str | None = None


class Subject(Record, frozen=True):
    digest: dict[str, str]
    name: str = "_"


class Receipt(Record, frozen=True):
    """Its subject is the commit. A statement must have one, so without a commit it is the workflow."""

    type: str = field(name="_type")
    subject: tuple[Subject, ...]
    predicate_type: str
    predicate: Predicate

    @property
    def commit(self) -> str | None:
        return self.subject[0].digest.get("gitCommit") if self.subject else None

    def objection(self) -> str | None:
        """Why it does not vouch for its commit, if it does not."""
        said = self.predicate
        if said.outcome != "success":
            return f"the run did not succeed ({said.outcome})"
        if not self.commit:
            return "the run made no commit"
        if against := next((each for each in (*said.checks, *said.approvals) if each.objects), None):
            no = "was rejected" if against.type == "approval" else "said no"
            return f"{against.path} {'was not answered in time' if against.is_unanswered else no}"
        if any(each.vouches for each in said.checks):
            return None
        if not any(each.type == "verifier" for each in said.checks):
            return "no verifier ran"
        because = f": {said.mismatch}" if said.mismatch else ""
        return f"no verifier passed on exactly the commit's files{because}"

    def markdown(self) -> str:
        """Short enough for a pull request, and safe in one."""
        return markdown(self)


class Signature(Record, frozen=True):
    # An SSHSIG blob, without its armour.
    sig: bytes


class Envelope(Record, frozen=True):
    """A signed receipt, as DSSE lays it out."""

    payload_type: str
    payload: bytes
    signatures: tuple[Signature, ...] = ()

    @property
    def signed_bytes(self) -> bytes:
        kind = self.payload_type.encode()
        return b"DSSEv1 %d %s %d %s" % (len(kind), kind, len(self.payload), self.payload)


class Kept(Record, frozen=True):
    """What became of a receipt's note. `warning` says why it is unsigned though git has a key."""

    commit: str | None
    signed: bool = False
    warning: str | None = None


class Verification(Record, frozen=True):
    """True if the commit is verified. Otherwise `reason` says why not, and `fix` what to do."""

    verified: bool
    commit: str
    reason: str
    fix: str = ""
    # The principal of the allowed signers whose signature was checked.
    signer: str | None = None
    run: str | None = None

    def __bool__(self) -> bool:
        return self.verified


class Commit(Record, frozen=True):
    id: str
    tree: str


class Notary(Protocol):
    """Commits, notes and signatures in the repository that holds `directory`. Every fault is a GraphXError."""

    def commit(self, directory: str, revision: str) -> Commit | None: ...

    def differences(self, place: Place, snapshot: str, commit: str) -> dict[str, Mismatch]:
        """The files that a snapshot does not have as a commit has them."""
        ...

    def note(self, directory: str, commit: str) -> bytes | None: ...

    def fetched_notes(self, directory: str, commit: str) -> list[bytes]: ...

    def send_note(self, directory: str, commit: str, branch: Branch | None) -> str:
        """Put the commit's note in place of the remote's. Returns the name of that remote."""
        ...

    def keep_note(self, place: Place, commit: str, note: bytes, files: str) -> None:
        """Safe to repeat, and beside other writers. `files` is a path prefix for its own use."""
        ...

    def sign(self, directory: str, message: bytes) -> bytes | None:
        """None if git has no SSH signing key. It never asks for a passphrase."""
        ...

    def signer(self, message: bytes, signature: bytes, allowed_signers: bytes) -> str:
        """Which of the allowed signers signed it. Raises `bad_signature` if none did."""
        ...
