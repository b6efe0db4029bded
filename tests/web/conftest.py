import os
import shutil
from unittest import mock

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.local import Local
from tests.support.product import Product
from tests.web.site import Site

# Chromium asks for nothing by itself, and could not find any host but this one if it did.
ISOLATION = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-default-apps",
    "--disable-domain-reliability",
    "--disable-sync",
    "--no-first-run",
    "--no-pings",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
CHROMIUM = shutil.which("chromium")
expect.set_options(timeout=30_000)


def launch(playwright, home):
    assert CHROMIUM, "these tests need `chromium` on PATH"
    environment = {"HOME": str(home), "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}
    return playwright.chromium.launch(
        executable_path=CHROMIUM, args=[*ISOLATION, "--disable-gpu"], env=environment
    )


@pytest.fixture(scope="package")
def browser(tmp_path_factory):
    """Not for the whole session: while Playwright lives, its event loop bars any other from this thread."""
    with sync_playwright() as playwright:
        browser = launch(playwright, tmp_path_factory.mktemp("chromium"))
        yield browser
        browser.close()


@pytest.fixture(scope="package")
def site(tmp_path_factory, empty_store):
    """One `graphx ui` for all the tests. Each of them has its own runs, in its own repository."""
    product = Product(tmp_path_factory.mktemp("site"))
    product.home.mkdir(mode=0o700)
    shutil.copy(empty_store, product.home)
    yield Site(product)
    product.close()


@pytest.fixture
def runs(site, tmp_path):
    """The use cases in this process, on the site's store."""
    product = Product(tmp_path)
    # A host that the site starts has the site's environment.
    product.outside, product.environment = site.product.outside, site.product.environment
    with mock.patch.dict(os.environ, product.environment, clear=True):
        local = Local(product)
        yield local
        local.services.store.close()


@pytest.fixture
def page(browser, site):
    """A tab, whose `context` opens more. None may raise an error, break the policy or ask another origin."""
    context, faults = browser.new_context(reduced_motion="reduce"), []
    context.on("weberror", lambda found: faults.append(found.error))
    context.on("dialog", faults.append)
    context.on("request", lambda it: it.url.startswith(f"{site.origin}/") or faults.append(it.url))
    context.on("console", lambda message: "Policy" in message.text and faults.append(message.text))
    yield context.new_page()
    context.close()
    assert faults == []
