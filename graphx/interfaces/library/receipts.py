"""Receipts from a program. docs/receipts.md explains both calls."""

import os
from contextlib import closing

from graphx.interfaces.library.runs import id_of
from graphx.interfaces.library.workflows import StrPath
from graphx.protocol.receipts import Receipt, Verification
from graphx.protocol.report import Report
from graphx.wiring import open_client


def receipt(run: str | Report, *, home: StrPath | None = None) -> Receipt:
    """Its `to_dict()` is the in-toto statement, and its `markdown()` is for people."""
    with closing(open_client(os.fspath(home) if home else None)) as client:
        return client.receipt(id_of(run))


def verify(
    rev: str,
    *,
    receipt: StrPath | None = None,
    allowed_signers: StrPath | None = None,
    directory: StrPath = ".",
) -> Verification:
    """The result is true only if a verifier passed on exactly the commit's files, and no guard said no."""
    files = (None if each is None else os.fspath(each) for each in (receipt, allowed_signers))
    with closing(open_client()) as client:
        return client.verify(os.path.abspath(directory), rev, *files)
