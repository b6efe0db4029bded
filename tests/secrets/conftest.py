import base64
import os
import random

import pytest

TOKEN = "s3cr3t-9f8e7d6c5b4a"
_BODY = base64.b64encode(random.Random(1).randbytes(146)).decode()
KEY_LINES = [_BODY[start : start + 64] for start in range(0, len(_BODY), 64)]
KEY = "\n".join(["-----BEGIN TEST KEY-----", *KEY_LINES, "-----END TEST KEY-----", ""])
DONE = "done: {type: terminal, outcome: success, needs: [%s]}"


def left_behind(product):
    """All that is in the store and in the runs' folders."""
    tables = product.sql("SELECT name FROM sqlite_master WHERE type = 'table'")
    files = (path for path in (product.home / "runs").rglob("*") if path.is_file())
    rows = [repr(product.sql(f"SELECT * FROM {name}")) for (name,) in tables]
    return "\n".join([*rows, *(path.read_text(errors="replace") for path in files)])


@pytest.fixture
def token(local):
    os.environ["TOKEN"] = TOKEN
