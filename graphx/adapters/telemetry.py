"""OpenTelemetry spans for runs and attempts, imported only when an endpoint is configured.

A span is made when its run or attempt ends, from the stored times, with ids that follow from the run's. So a
run is one trace however many hosts it has had. No prompt, value or error message is exported.
"""

import hashlib
import os
from datetime import datetime

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from graphx.core.engine.changes import Changes
from graphx.core.engine.records import Attempt, Run
from graphx.core.kinds import KINDS

type _Attributes = dict[str, str | int | None]


class Telemetry:
    def __init__(self) -> None:
        self._resource = Resource.create({"service.name": os.environ.get("OTEL_SERVICE_NAME", "graphx")})
        # A collector that is down must not hold up the end of a run for long.
        timeout = None if "OTEL_EXPORTER_OTLP_TIMEOUT" in os.environ else 2
        self._processor = BatchSpanProcessor(OTLPSpanExporter(timeout=timeout))

    def record(self, run: Run, changes: Changes) -> None:
        for attempt in changes.attempts.values():
            if attempt.ended_at:
                attributes: _Attributes = {
                    "graphx.node.path": attempt.path,
                    "graphx.node.type": attempt.kind,
                    "graphx.attempt.number": attempt.number,
                    "graphx.thread.id": attempt.handle if KINDS[attempt.kind].is_agent else None,
                }
                self._export(run, attempt, attempt.path, attempt.reserved_at, attributes)
        if changes.run and run.ended_at:
            attributes = {"graphx.workflow.digest": run.digest, "graphx.outcome": run.outcome}
            self._export(run, run, run.workflow, run.created_at, attributes)

    def close(self) -> None:
        self._processor.shutdown()

    def _export(self, run: Run, subject: Run | Attempt, name: str, start: str, attributes: _Attributes) -> None:
        attributes |= {
            "graphx.run.id": run.id,
            "graphx.status": subject.status,
            "error.type": subject.error and subject.error.code,
            "gen_ai.usage.input_tokens": subject.usage.input_tokens or None,
            "gen_ai.usage.output_tokens": subject.usage.output_tokens or None,
        }
        span = ReadableSpan(
            name,
            _context(run.id, subject.id),
            None if subject is run else _context(run.id, run.id),
            self._resource,
            {key: value for key, value in attributes.items() if value is not None},
            status=trace.Status(
                trace.StatusCode.ERROR if subject.status == "failed" else trace.StatusCode.UNSET
            ),
            start_time=_nanoseconds(start),
            end_time=_nanoseconds(subject.ended_at or start),
        )
        self._processor.on_end(span)


def _context(run: str, span: str) -> trace.SpanContext:
    return trace.SpanContext(_id(run, 16), _id(span, 8), False, trace.TraceFlags(trace.TraceFlags.SAMPLED))


def _id(name: str, size: int) -> int:
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=size).digest())


def _nanoseconds(time: str) -> int:
    return round(datetime.fromisoformat(time).timestamp() * 1000) * 1_000_000
