"""A run's OTLP receiver: it hands what arrives to the trials whose traces are open, and drops the rest."""

from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager

from housecall.errors import UsageError
from housecall.evidence.traces.listener import listening
from housecall.evidence.traces.otlp import Batch
from housecall.evidence.traces.trace import Trace
from housecall.protocol.results.traces import PORT_VARIABLE, Tracing


class Receiver:
    def __init__(self, spec: Tracing) -> None:
        self._spec = spec
        self._open: dict[str, Trace] = {}
        self._has_heard = self._waited_in_vain = False
        self.endpoint = ""

    @property
    def variables(self) -> dict[str, str]:
        """They make an OpenTelemetry SDK export here, and soon. Each signal's own would outrank the general ones."""
        variables = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": self.endpoint,
            "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
            "OTEL_TRACES_SAMPLER": "always_on",
            "OTEL_BSP_SCHEDULE_DELAY": "50",
            "OTEL_BLRP_SCHEDULE_DELAY": "50",
        }
        for signal in ("TRACES", "LOGS"):
            variables[f"OTEL_{signal}_EXPORTER"] = "otlp"
            variables[f"OTEL_EXPORTER_OTLP_{signal}_ENDPOINT"] = f"{self.endpoint}/v1/{signal.lower()}"
            variables[f"OTEL_EXPORTER_OTLP_{signal}_PROTOCOL"] = "http/protobuf"
        return variables

    @contextmanager
    def expecting(self, traceparent: str) -> Iterator[Trace]:
        _, trace_id, our_span, _ = traceparent.split("-")
        self._open[trace_id] = trace = Trace(trace_id, our_span)
        try:
            yield trace
        finally:
            del self._open[trace_id]

    async def wait_for(self, trace: Trace, *, exited: bool) -> float:
        """Returns the limit that applied. An optional trace is not waited for again from an agent that sends none."""
        wait = 0 if self._waited_in_vain and not (self._has_heard or self._spec.required) else self._spec.wait
        await trace.settle(wait, exited=exited)
        self._waited_in_vain = True
        return wait

    def take(self, batch: Batch) -> None:
        strays = 0
        for span in batch.spans:
            if trace := self._open.get(span.trace_id):
                self._has_heard = True
                trace.add_span(span)
            else:
                strays += 1
        for log in batch.logs:
            if trace := self._open.get(log.trace_id):
                trace.add_log(log)
        for trace in self._open.values() if strays else ():
            trace.strays += strays

    def lose(self, why: str) -> None:
        """Nobody knows whose spans a refused batch had, and one may have been a forbidden call."""
        for trace in self._open.values():
            trace.refuse(why)


@asynccontextmanager
async def open_receiver(spec: Tracing, settings: Mapping[str, str]) -> AsyncIterator[Receiver]:
    """Raises UsageError if it cannot have its port."""
    receiver = Receiver(spec)
    async with listening(spec.port or _owners_port(settings), receiver.take, receiver.lose) as receiver.endpoint:
        yield receiver


def _owners_port(settings: Mapping[str, str]) -> int:
    text = settings.get(PORT_VARIABLE, "").strip() or "0"
    if not (text.isascii() and text.isdigit() and len(text) <= 5 and int(text) <= 65535):
        raise UsageError(f"{PORT_VARIABLE} must be a port such as 4318, or 0 for any free one.")
    return int(text)
