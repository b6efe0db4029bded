"""OpenTelemetry spans for runs and attempts, imported only when an endpoint is configured.

A span is made when its run or attempt ends, from the stored times, with ids that follow from the run's. So a
run is one trace however many hosts it has had. No prompt, value or error message is exported.
"""

import hashlib
import math
import os
from datetime import datetime

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from graphx.core.engine.changes import Changes
from graphx.core.engine.records import Attempt, Run
from graphx.core.kinds import KINDS
from graphx.protocol.errors import GraphXError

type _Attributes = dict[str, str | int | None]

# A collector that is down must not hold up the end of a run for long.
_TIMEOUT_SECONDS = 2.0
# The standard has timeouts in milliseconds, and Python's SDK in seconds. Below this, nobody means the former.
_LEAST_MILLISECONDS = 100


class Telemetry:
    def __init__(self) -> None:
        if _setting("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL").lower() == "grpc":
            fix = "set OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=http/protobuf, with the collector's HTTP endpoint"
            raise GraphXError("invalid_input", "the OTLP protocol is grpc, and GraphX sends only HTTP", fix)
        try:
            name = OTELResourceDetector().detect().attributes.get("service.name") or "graphx"
            self._resource = Resource.create({"service.name": name})
            self._sampler = TracerProvider(resource=self._resource, shutdown_on_exit=False).sampler
            self._processor = _processor()
        except Exception as error:
            cause = f"OpenTelemetry cannot start: {error}"
            raise GraphXError("invalid_input", cause, "correct the OTEL_ variables") from None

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
        context = _context(run.id, subject.id)
        # By the trace's id alone, so that all hosts of a run decide alike.
        if not self._sampler.should_sample(Context(), context.trace_id, run.workflow).decision.is_sampled():
            return
        attributes |= {
            "graphx.run.id": run.id,
            "graphx.status": subject.status,
            "error.type": subject.error and subject.error.code,
            "gen_ai.usage.input_tokens": subject.usage.input_tokens or None,
            "gen_ai.usage.output_tokens": subject.usage.output_tokens or None,
        }
        span = ReadableSpan(
            name,
            context,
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


def _processor() -> BatchSpanProcessor:
    timeout = _number("OTEL_EXPORTER_OTLP_TRACES_TIMEOUT", "OTEL_EXPORTER_OTLP_TIMEOUT") or _TIMEOUT_SECONDS
    queue = math.ceil(_number("OTEL_BSP_MAX_QUEUE_SIZE") or 2048)
    # The SDK refuses a batch that is larger than the queue, even its own default.
    batch = min(math.ceil(_number("OTEL_BSP_MAX_EXPORT_BATCH_SIZE") or 512), queue)
    exporter = OTLPSpanExporter(timeout=timeout if timeout < _LEAST_MILLISECONDS else timeout / 1000)
    delay, longest = _number("OTEL_BSP_SCHEDULE_DELAY") or 5000, _number("OTEL_BSP_EXPORT_TIMEOUT") or 30_000
    return BatchSpanProcessor(exporter, queue, delay, batch, longest)


def _setting(*names: str) -> str:
    """The first that is set. An empty one is not."""
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")


def _number(*names: str) -> float | None:
    """As the standard asks, a value that makes no sense counts as unset."""
    try:
        number = float(_setting(*names))
    except ValueError:
        return None
    return number if 0 < number < 2**31 else None


def _context(run: str, span: str) -> trace.SpanContext:
    return trace.SpanContext(_id(run, 16), _id(span, 8), False, trace.TraceFlags(trace.TraceFlags.SAMPLED))


def _id(name: str, size: int) -> int:
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=size).digest())


def _nanoseconds(time: str) -> int:
    return round(datetime.fromisoformat(time).timestamp() * 1000) * 1_000_000
