"""The guards and the limits of `graphx ui`, over HTTP."""

import json
import signal
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest

from graphx.protocol import limits
from tests.support.waiting import wait_for
from tests.web.site import Site

ROOT = Path(__file__).parents[2]
ASKING = """
    nodes:
      ok: {type: approval, prompt: "The private question?"}
      done: {type: terminal, outcome: success, needs: [ok]}
"""
READS = (
    "",
    "/pulse",
    "/nodes",
    "/attempts",
    "/node?path=ok",
    "/log?path=ok",
    "/changes",
    "/inputs",
    "/evidence",
)
ACTIONS = ("cancel", "pause", "resume", "guide", "reply", "resolve", "undo")


def about_its_card(site, run, body):
    (need,) = site.get(f"/{run}")["needs"]
    return json.dumps({"shown": {name: need[name] for name in ("key", "kind", "path")}} | body)


def every_request(site, run):
    yield from (("GET", f"/api/{read}", None) for read in ("runs", "needs", f"runs/{run}/artifacts"))
    yield from (("GET", f"/api/runs/{run}{read}", None) for read in READS)
    yield from (("POST", f"/api/runs/{run}/{action}", "{}") for action in ACTIONS)
    yield "POST", f"/api/runs/{run}/answer", about_its_card(site, run, {"approve": True})


def test_every_request_with_a_wrong_token_host_or_origin_is_refused(site, runs):
    run = runs.run(ASKING)["run"]
    wrongs = [
        (401, {"Authorization": None}),
        (401, {"Authorization": "Bearer "}),
        (401, {"Authorization": f"Bearer {site.token[:-1]}"}),
        (401, {"Authorization": "Bearer é"}),
        (401, {"Authorization": None, "Cookie": f"token={site.token}"}),
        (403, {"Host": f"rebound.invalid:{site.port}"}),
        (403, {"Host": f"127.0.0.1.invalid:{site.port}"}),
        (403, {"Host": "127.0.0.1"}),
        (403, {"Origin": "http://other.invalid"}),
        (403, {"Origin": "http://127.0.0.1"}),
        (403, {"Origin": "null"}),
    ]
    for status, headers in wrongs:
        for method, target, body in every_request(site, run):
            response = site.request(method, target, body, **headers)
            assert (response.status, list(json.loads(response.text))) == (status, ["error"]), (target, headers)
    assert site.request("GET", f"/api/runs/{run}/cancel").status == 405
    assert site.get(f"/{run}")["status"] == "waiting"
    assert not site.get(f"/{run}")["cancelling"]
    local = f"localhost:{site.port}"
    for read in READS:
        assert site.request("GET", f"/api/runs/{run}{read}", Host=local, Origin=f"http://{local}").status == 200


def test_the_page_gives_no_token_away_and_has_a_strict_policy(site):
    assert site.request("GET", f"/api/runs?token={site.token}", Authorization=None).status == 401
    assert site.request("GET", "/static/../server.py", Authorization=None).status == 404
    assert site.request("GET", "/static/../api/runs", Authorization=None).status == 404
    page = site.request("GET", "/", Authorization=None)
    policy = page.headers["Content-Security-Policy"]
    assert page.status == 200 and site.token not in page.text
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    assert (page.headers["Referrer-Policy"], page.headers["Set-Cookie"]) == ("no-referrer", None)


def test_it_listens_only_on_loopback(site):
    sockets = psutil.Process(site.process.pid).net_connections()
    assert [tuple(each.laddr) for each in sockets if each.status == "LISTEN"] == [("127.0.0.1", site.port)]


@pytest.mark.parametrize(
    ("target", "body", "status", "words"),
    [
        ("/ffffffffffff", None, 404, "there is no run"),
        ("/{run}/node?path=nope", None, 404, "has no node nope"),
        ("/{run}/log?path=ok&offset=-5", None, 400, "offset"),
        ("/{run}/log?path=ok&attempt=3", None, 400, "has had 0 attempts"),
        ("/{run}/answer", "not json", 400, "not valid"),
        ("/{run}/answer", b'{"path": "\xff", "approve": true}', 400, "not valid"),
        ("/{run}/node?path=ok&attempt=3", None, 400, "has no attempt 3"),
        ("/{run}/artifact?path=../../../graphx.db", None, 400, "artifact"),
        ("?status=nice", None, 400, "status"),
        ("/{run}/answer", '{"approve": true}', 400, "shown"),
        ("/{run}/answer", {"approve": True, "fields": {"x": "1"}}, 400, "no such field"),
        ("/{run}/resolve", {"action": "retry"}, 400, "nothing to resolve"),
        ("/{run}/resume", {"fields": {"time": "soon"}}, 400, "not a duration"),
    ],
)
def test_a_bad_request_gets_a_reason_and_changes_nothing(site, runs, target, body, status, words):
    run = runs.run(ASKING)["run"]
    body = about_its_card(site, run, body) if isinstance(body, dict) else body
    response = site.request("POST" if body else "GET", f"/api/runs{target.format(run=run)}", body)
    assert response.status == status
    assert words in json.loads(response.text)["error"]["message"]
    assert runs.report(run)["status"] == "waiting"


def test_a_port_in_use_is_a_clear_error(site):
    assert "already in use; pick another" in site.product.cli("ui", "--port", site.port, code=2).stderr


def test_the_browser_gets_a_ticket_that_works_once_and_ctrl_c_stops_the_server(product):
    opened, browser = product.outside / "opened", product.outside / "browser"
    browser.write_text(f'#!/bin/sh\necho "$1" > {opened}\n')
    browser.chmod(0o755)
    site = Site(product, "--port", "0", env={"BROWSER": str(browser)})
    address = wait_for(lambda: opened.exists() and opened.read_text().strip())
    assert address.startswith(site.origin) and site.token not in address
    first, second = (site.request("GET", f"/?{urlsplit(address).query}", Authorization=None) for _ in range(2))
    assert (first.status, site.origin + first.headers["Location"]) == (303, site.url)
    assert second.headers["Location"] is None and site.token not in second.text
    assert site.get()["runs"] == []
    site.process.send_signal(signal.SIGINT)
    assert "Traceback" not in site.process.communicate()[1]
    assert site.process.returncode == 0


def test_a_large_workflow_is_folded_around_the_chosen_node(site, runs):
    gates = "".join(f"  g{at}: {{type: gate, condition: 'true', needs: [g{at - 1}]}}\n" for at in range(1, 300))
    first, last = (
        "  g0: {type: gate, condition: 'true'}\n",
        "  done: {type: terminal, outcome: success, needs: [g299]}",
    )
    run = runs.run(f"nodes:\n{first}{gates}{last}")["run"]
    *boxes, more = site.get(f"/{run}", path="g150")["picture"]["boxes"]
    assert [box["id"] for box in boxes] == [f"g{at}" for at in range(142, 158)]
    assert (more["remark"], more["captions"]) == ("285 more nodes", ["285 succeeded"])
    page = site.get(f"/{run}/nodes", offset=10**9)
    assert (page["total"], len(page["rows"]), page["rows"][-1]["path"]) == (301, limits.PAGE_ROWS, "done")


def test_the_shipped_dagre_is_the_pinned_package_unmodified():
    package, vendor = ROOT / "tools/node_modules/@dagrejs/dagre", ROOT / "graphx/interfaces/web/static/vendor"
    pinned = json.loads((ROOT / "tools/package.json").read_text())["dependencies"]["@dagrejs/dagre"]
    assert json.loads((package / "package.json").read_text())["version"] == pinned
    for name in ("dist/dagre.esm.js", "dist/dagre.esm.js.LEGAL.txt", "LICENSE"):
        assert (vendor / Path(name).name).read_bytes() == (package / name).read_bytes()
