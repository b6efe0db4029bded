import os
import shutil
from unittest import mock

import pytest

from tests.support.product import Product


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    """A migrated database to copy, which spares each test the import of Alembic."""
    from graphx.adapters.store.store import SqliteStore

    store = SqliteStore(str(tmp_path_factory.mktemp("empty-store")))
    store.opened()
    store.close()
    return store.path


@pytest.fixture
def product(tmp_path, empty_store):
    product = Product(tmp_path)
    product.home.mkdir(mode=0o700)
    shutil.copy(empty_store, product.home)
    yield product
    product.close()


@pytest.fixture
def local(product):
    """The same product in this process, for tests that need no command line and no kill."""
    from tests.support.local import Local

    with mock.patch.dict(os.environ, product.environment, clear=True):
        local = Local(product)
        yield local
        local.services.store.close()
