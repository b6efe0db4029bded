"""Spans reach a collector on loopback, and only when one is configured."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.waiting import wait_for

WORKFLOW = """
nodes:
  one: {type: command, run: [echo, private]}
  ok: {type: approval, needs: [one], prompt: Go?}
  two: {type: command, needs: [ok], run: 'exit 3'}
  done: {type: terminal, outcome: success, needs: [two]}
"""


def test_a_run_with_two_hosts_is_one_trace(product):
    bodies = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()

    def spans():
        requests = map(ExportTraceServiceRequest.FromString, list(bodies))
        groups = [scope for each in requests for source in each.resource_spans for scope in source.scope_spans]
        return {span.name: span for scope in groups for span in scope.spans}

    with ThreadingHTTPServer(("127.0.0.1", 0), Collector) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{server.server_port}"}
        product.run(WORKFLOW, code=4, env=env | {"OTEL_SDK_DISABLED": "true"})
        assert bodies == []
        product.cli("approve", product.run(WORKFLOW, code=4, env=env)["run"], "ok", env=env)
        wait_for(lambda: len(spans()) == 3, "three spans")
        server.shutdown()

    root, one, two = (spans()[name] for name in ("workflow", "one", "two"))
    assert root.trace_id == one.trace_id == two.trace_id
    assert root.span_id == one.parent_span_id == two.parent_span_id
    assert (
        root.start_time_unix_nano
        <= one.start_time_unix_nano
        < two.end_time_unix_nano
        <= root.end_time_unix_nano
    )
    assert {each.key: each.value.string_value for each in two.attributes}["error.type"] == "exit_code"
    assert b"private" not in b"".join(bodies)
