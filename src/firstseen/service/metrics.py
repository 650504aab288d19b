"""Prometheus metrics, from the health that watches report."""

import threading
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socket import AF_INET, AF_INET6

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from firstseen.app.settings import host_and_port
from firstseen.errors import InputError
from firstseen.flows.schema import SECOND
from firstseen.outputs.terminal import printable
from firstseen.service.health import WatchHealth
from firstseen.service.token import bears_token
from firstseen.workspace.packing import wall_time

CONTENT_TYPE = CONTENT_TYPE_PLAIN_0_0_4

_HELP = {
    "up": "Whether the watch is running and has reported lately.",
    "model_version": "The traffic model in use. 0 is the built-in one.",
    "open_incidents": "Incidents that may still grow.",
    "stale_incidents": "Open incidents whose sensors are silent.",
    "network_open_incidents": "Open incidents in a named network.",
    "network_packets_per_second": "What a named network receives, at the sensor that sees most.",
    "network_bits_per_second": "What a named network receives, at the sensor that sees most.",
    "judged_rows_total": "Cohorts that the model judged.",
    "unknown_rows_total": "Cohorts that the model called unknown.",
    "read_total": "Packets, rows or records that a source read.",
    "overload_keep_one_in": "Above 1 while a source samples to keep up.",
    "dropped_total": "Whatever was skipped or lost, by stage and reason.",
    "records_total": "Flow records from a sensor.",
    "packets_total": "Packets that a sensor saw, scaled by its sampling.",
    "bytes_total": "IP bytes that a sensor saw, scaled by its sampling.",
    "sequence_gaps_total": "Jumps in an exporter's sequence numbers.",
    "last_record_age_seconds": "Time since a sensor was last heard from.",
    "clock_offset_seconds": "How far a sensor's newest record was ahead of the watch's clock.",
    "sensor_silent": "Whether a sensor has fallen silent.",
    "queue_waiting": "Alerts or incidents that wait on disk.",
    "queue_sent_total": "Alerts or incidents delivered.",
    "queue_failures_total": "Deliveries that failed.",
}

Sample = tuple[str, dict[str, str], float]


def _samples(watch: WatchHealth, now: int) -> Iterator[Sample]:
    yield "up", {}, watch.state(now) == "running"
    yield "model_version", {}, watch.model_version
    yield "open_incidents", {}, len(watch.open_incidents)
    yield "stale_incidents", {}, len(watch.stale(now))
    for network in sorted({*watch.open_by_network, *watch.load_by_network}):
        pps, bps = watch.load_by_network.get(network, (0, 0))
        yield "network_open_incidents", {"network": network}, watch.open_by_network.get(network, 0)
        yield "network_packets_per_second", {"network": network}, pps
        yield "network_bits_per_second", {"network": network}, bps
    yield "judged_rows_total", {}, watch.judged
    yield "unknown_rows_total", {}, watch.unknown
    for source in watch.sources:
        yield "read_total", {"source": source.name}, source.read
        yield "overload_keep_one_in", {"source": source.name}, source.keep_one_in
    for stage, dropped in [("pipeline", watch.dropped), *((s.name, s.dropped) for s in watch.sources)]:
        for reason, count in dropped.items():
            yield "dropped_total", {"stage": stage, "reason": reason}, count
    for sensor in watch.sensors:
        labels = {"source": sensor.source, "sensor": sensor.name}
        for name in ("records", "packets", "bytes", "sequence_gaps"):
            yield f"{name}_total", labels, getattr(sensor, name)
        yield "last_record_age_seconds", labels, (now - sensor.last_record) / SECOND
        yield "clock_offset_seconds", labels, sensor.clock_offset_seconds
        yield "sensor_silent", labels, sensor.silent
    for queue in watch.queues:
        yield "queue_waiting", {"queue": queue.name}, queue.waiting
        yield "queue_sent_total", {"queue": queue.name}, queue.sent
        yield "queue_failures_total", {"queue": queue.name}, queue.failures
        yield "dropped_total", {"stage": queue.name, "reason": "items that could not be kept"}, queue.dropped


class _Collector:
    def __init__(self, watches: list[WatchHealth]) -> None:
        self._watches = watches

    def collect(self) -> list[Metric]:
        families = {
            name: (CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily)(
                f"firstseen_{name}", text
            )
            for name, text in _HELP.items()
        }
        for watch in self._watches:
            for name, labels, value in _samples(watch, wall_time()):
                labels = {key: printable(text) for key, text in labels.items()}
                families[name].add_sample(f"firstseen_{name}", {"watch": watch.name} | labels, float(value))
        return list(families.values())


def metrics_text(watches: list[WatchHealth]) -> bytes:
    return generate_latest(_Collector(watches))


def serve_metrics(
    listen: str, token: Callable[[], str], health: Callable[[], WatchHealth]
) -> ThreadingHTTPServer:
    """A watch's own metrics, which stay up while the database and the console are away."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            if not bears_token(self.headers.get("Authorization"), token()):
                return self.send_error(401, "Send the token as Authorization: Bearer TOKEN")
            self.send_response(200)
            self.send_header("Content-Type", CONTENT_TYPE)
            self.end_headers()
            self.wfile.write(metrics_text([health()]))
            return None

        def log_message(self, *details: object) -> None:
            pass

    host, port = host_and_port(listen)

    class Server(ThreadingHTTPServer):
        address_family = AF_INET6 if ":" in host else AF_INET

    try:
        server = Server((host, port), Handler)
    except OSError as error:
        raise InputError(f"metrics: cannot listen on {listen}: {error.strerror}") from None
    threading.Thread(target=server.serve_forever, args=(0.1,), name="metrics", daemon=True).start()
    return server
