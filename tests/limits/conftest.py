import resource

import pytest

MEMORY_BYTES = 1536 * 1024 * 1024
CPU_SECONDS = 30


def _cap():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))


@pytest.fixture
def capped(product):
    """The command line under a cap on memory and on processor time, which a busy machine does not use up."""
    return lambda *arguments, code: product.json(*arguments, code=code, preexec_fn=_cap)
