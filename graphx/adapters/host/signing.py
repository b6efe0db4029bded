"""SSH signatures, made and checked by `ssh-keygen -Y` as git does it."""

import base64
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from graphx.protocol.errors import GraphXError
from graphx.protocol.limits import SIGNING_SECONDS
from graphx.protocol.receipts import NAMESPACE

_BEGIN, _END = b"-----BEGIN SSH SIGNATURE-----\n", b"-----END SSH SIGNATURE-----\n"
_UNLOCK = "check `user.signingKey`, and load a key that has a passphrase with `ssh-add`"


def sign(message: bytes, key: str, program: str, directory: str) -> bytes:
    """`key` is git's `user.signingKey`: a path from `directory`, or a public key that an agent holds."""
    with TemporaryDirectory() as folder:
        text, public, signature = (Path(folder, name) for name in ("receipt", "key.pub", "receipt.sig"))
        text.write_bytes(message)
        is_literal = key.startswith(("key::", "ssh-"))
        if is_literal:
            public.write_bytes(os.fsencode(key.removeprefix("key::")))
        done = _run(
            [program, "-Y", "sign", "-n", NAMESPACE, "-f", public if is_literal else key, text], directory
        )
        if done.returncode or not signature.exists():
            raise GraphXError("cannot_sign", f"{program} could not sign ({_complaint(done)})", _UNLOCK)
        return base64.b64decode(signature.read_bytes().removeprefix(_BEGIN).partition(b"-----")[0])


def signer(message: bytes, signature: bytes, allowed_signers: bytes) -> str:
    with TemporaryDirectory() as folder:
        Path(folder, "signature").write_bytes(_BEGIN + base64.encodebytes(signature) + _END)
        Path(folder, "allowed-signers").write_bytes(allowed_signers)
        files = ("-s", "signature", "-f", "allowed-signers")
        done = _run(["ssh-keygen", "-Y", "check-novalidate", "-n", NAMESPACE, *files[:2]], folder, message)
        if done.returncode:
            cause = "the signature does not fit the receipt, so one of them was changed"
            raise GraphXError("bad_signature", cause, "get the receipt again from whoever signed it")
        key = done.stdout.decode(errors="replace").strip().rpartition(" ")[2]
        done = _run(["ssh-keygen", "-Y", "find-principals", *files], folder)
        for principal in os.fsdecode(b"" if done.returncode else done.stdout).splitlines():
            done = _run(
                ["ssh-keygen", "-Y", "verify", "-n", NAMESPACE, "-I", principal, *files], folder, message
            )
            if not done.returncode:
                return principal
    raise GraphXError(
        "bad_signature",
        f"the key {key} that signed the receipt is not an allowed signer ({_complaint(done)})",
        f'if you trust it, list it with no `namespaces` or with namespaces="{NAMESPACE}"',
    )


def _run(command: Sequence[str | Path], folder: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    try:
        # With no terminal and no dialog, it cannot ask for a passphrase.
        return subprocess.run(
            command,
            cwd=folder,
            env={**os.environ, "SSH_ASKPASS_REQUIRE": "never"},
            input=stdin,
            capture_output=True,
            start_new_session=True,
            timeout=SIGNING_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        cause = f"{command[0]} gave no answer in {SIGNING_SECONDS}s"
        raise GraphXError("cannot_sign", cause, "confirm or touch the key when it asks") from None
    except OSError as error:
        cause = f"{command[0]} cannot be run ({error.strerror})"
        raise GraphXError("cannot_start", cause, "install OpenSSH 8.2 or newer") from None


def _complaint(done: subprocess.CompletedProcess[bytes]) -> str:
    return " ".join(done.stderr.decode(errors="replace").split())[-300:] or f"exit code {done.returncode}"
