"""Parts of the page, and what a reader does with them."""

from playwright.sync_api import expect

DONE = "done: {type: terminal, outcome: success, needs: [%s]}"
HOSTILE = (
    """<script>alert(1)</script><img src=/x onerror=alert(2)><a href="javascript:alert(3)">a</a>"""
    "</pre><style>*{display:none}</style>&lt;b&gt;"
)


def box(page, path):
    return page.locator(f'.box[data-path="{path}"]')


def status(page):
    return page.locator(".title .pill")


def card(page, name):
    return page.get_by_role("region", name=name, exact=True)


def field(page, name):
    return page.locator(".need form").get_by_label(name)


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def press(within, name):
    button(within, name).click()


def open_tab(page, name):
    page.get_by_role("tab", name=name, exact=True).click()
    return page.locator(".inspector .body")


def file_titles(within):
    return within.locator(".file > summary")


def middle_of(locator):
    """Where a hand would click, once it may."""
    expect(locator).to_be_enabled()
    locator.scroll_into_view_if_needed()
    found = locator.bounding_box()
    return found["x"] + found["width"] / 2, found["y"] + found["height"] / 2


class NoNews:
    """Holds back what the page asks by itself, as between two polls."""

    def __init__(self, page, *reads):
        self._page, self._held, self._patterns = page, [], [f"**/{each}?*" for each in reads]
        for pattern in self._patterns:
            page.route(pattern, lambda route: self._held.append(route))

    def end(self):
        for route in self._held:
            route.continue_()
        for pattern in self._patterns:
            self._page.unroute(pattern)
