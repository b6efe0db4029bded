"""Spans reach a collector on loopback, and only when one is configured."""

import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.waiting import wait_for

WORKFLOW = """
nodes:
  one: {type: command, run: [echo, private]}
  ok: {type: approval, needs: [one], prompt: Go?}
  two: {type: command, needs: [ok], run: 'exit 3'}
  done: {type: terminal, outcome: success, needs: [two]}
"""


class Collector(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.end_headers()


@pytest.fixture
def collector():
    with ThreadingHTTPServer(("127.0.0.1", 0), Collector) as server:
        server.bodies = []
        server.env = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{server.server_port}"}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def sources(bodies):
    return [each for body in list(bodies) for each in ExportTraceServiceRequest.FromString(body).resource_spans]


def test_a_run_with_two_hosts_is_one_trace(product, collector):
    bodies, env = collector.bodies, collector.env

    def spans():
        groups = [scope for source in sources(bodies) for scope in source.scope_spans]
        return {span.name: span for scope in groups for span in scope.spans}

    product.run(WORKFLOW, code=4, env=env | {"OTEL_SDK_DISABLED": "true"})
    assert bodies == []
    product.cli("approve", product.run(WORKFLOW, code=4, env=env)["run"], "ok", env=env)
    wait_for(lambda: len(spans()) == 3, "three spans")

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


@pytest.mark.parametrize(
    ("variables", "services"),
    [
        ({"BSP_MAX_QUEUE_SIZE": "256", "SERVICE_NAME": ""}, ["graphx"]),
        ({"BSP_MAX_QUEUE_SIZE": "0", "BSP_SCHEDULE_DELAY": "-1", "EXPORTER_OTLP_TIMEOUT": "x"}, ["graphx"]),
        ({"RESOURCE_ATTRIBUTES": "service.name=ci", "TRACES_EXPORTER": "console, OTLP"}, ["ci"]),
        ({"RESOURCE_ATTRIBUTES": "service.name=ci", "SERVICE_NAME": "mine"}, ["mine"]),
        ({"TRACES_SAMPLER": "always_off"}, []),
        ({"TRACES_SAMPLER": "parentbased_traceidratio", "TRACES_SAMPLER_ARG": "0"}, []),
        ({"TRACES_EXPORTER": "console"}, []),
        ({"EXPORTER_OTLP_PROTOCOL": "grpc"}, []),
        ({"PYTHON_EXPORTER_OTLP_HTTP_CREDENTIAL_PROVIDER": "missing"}, []),
    ],
)
def test_the_standard_variables_are_heeded_and_none_fails_a_run(
    local, collector, monkeypatch, variables, services
):
    for name, value in (collector.env | {f"OTEL_{name}": value for name, value in variables.items()}).items():
        monkeypatch.setenv(name, value)
    assert local.run(WORKFLOW)["status"] == "waiting"
    attributes = [each for source in sources(collector.bodies) for each in source.resource.attributes]
    assert [each.value.string_value for each in attributes if each.key == "service.name"] == services


def test_a_collector_that_hangs_is_left_after_the_timeout_in_milliseconds(local, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "90000")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_TIMEOUT", "200")
        began = time.monotonic()
        local.run(WORKFLOW)
    # The SDK itself gives up after 30 seconds.
    assert time.monotonic() - began < 25


def test_doctor_says_why_nothing_is_sent(product, collector):
    shown = product.cli("doctor", code=None, env=collector.env | {"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"})
    assert "http/protobuf" in shown.stdout
