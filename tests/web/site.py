"""A running `graphx ui`, and plain HTTP requests to it."""

import contextlib
import json
from http.client import HTTPConnection
from types import SimpleNamespace
from urllib.parse import parse_qs, urlencode, urlsplit


class Site:
    def __init__(self, product, *arguments, **options):
        self.product = product
        self.process = product.spawn("ui", *(arguments or ["--no-open"]), **options)
        self.url = self.process.stdout.readline().strip()
        assert self.url, self.process.stderr.read()
        parts = urlsplit(self.url)
        self.port, self.origin = parts.port, f"http://{parts.netloc}"
        (self.token,) = parse_qs(parts.query)["token"]

    def link(self, run, **place):
        return f"{self.url}#{urlencode({'run': run, **place})}"

    def request(self, method, target, body=None, **headers):
        """With the token, unless `Authorization` is given. A header of None is left out."""
        headers = {"Authorization": f"Bearer {self.token}"} | headers
        with contextlib.closing(HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request(method, target, body, {name: text for name, text in headers.items() if text})
            response = connection.getresponse()
            return SimpleNamespace(
                status=response.status, headers=response.headers, text=response.read().decode()
            )

    def get(self, path="", /, **query):
        response = self.request("GET", f"/api/runs{path}?{urlencode(query)}")
        assert response.status == 200, response.text
        return json.loads(response.text)
