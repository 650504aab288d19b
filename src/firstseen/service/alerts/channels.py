"""How an event is written for syslog and for a webhook, and how it is sent."""

import json
import socket
import uuid
from typing import Protocol

from firstseen.app.settings import Channel, Syslog, Webhook, host_and_port
from firstseen.service.events import Event

DAEMON_FACILITY = 3
SYSLOG_LEVELS = {"high": 2, "medium": 4, "low": 5}  # Critical, warning and notice.
SYSLOG_FIELDS = ("id", "sensor", "attack", "target", "severity", "start", "peak_pps", "peak_bps", "sources")
SYSLOG_TIMEOUT_SECONDS = 5
HOPELESS_STATUSES = (400, 413, 415, 422)
"""The receiver objects to the alert itself, so trying again would only hold up the next."""


class UndeliveredError(Exception):
    def __init__(self, reason: str, retry: bool = True) -> None:
        super().__init__(reason)
        self.retry = retry


class Sender(Protocol):
    name: str

    @property
    def settings(self) -> Channel: ...

    def encode(self, event: Event) -> bytes: ...

    def send(self, body: bytes) -> None: ...


class SyslogSender:
    """One line: a header, then JSON, in which no name or wire data can begin another line or field."""

    name = "syslog"

    def __init__(self, settings: Syslog, watch_name: str) -> None:
        self.settings, self._watch_name = settings, watch_name

    def encode(self, event: Event) -> bytes:
        fields = event.fields()
        brief = {"event": event.kind} | {name: fields[name] for name in SYSLOG_FIELDS if name in fields}
        priority = 8 * DAEMON_FACILITY + SYSLOG_LEVELS[event.severity]
        header = f"1 {event.time.isoformat()} {self._watch_name} firstseen - {event.kind} -"  # RFC 5424.
        if self.settings.address.startswith("/"):
            header = "firstseen:"  # The journal reads only the older form.
        return f"<{priority}>{header} {json.dumps(brief | {'message': event.message})}".encode()

    def send(self, body: bytes) -> None:
        try:
            with self._connect() as connection:
                connection.sendall(body + b"\n" if connection.type == socket.SOCK_STREAM else body)
        except OSError as error:
            raise UndeliveredError(error.strerror or str(error)) from None

    def _connect(self) -> socket.socket:
        address = self.settings.address
        if address.startswith("tcp://"):
            return socket.create_connection(host_and_port(address, 514), SYSLOG_TIMEOUT_SECONDS)
        if address.startswith("/"):
            family, peer = socket.AF_UNIX, address
        else:
            family, _, _, _, peer = socket.getaddrinfo(*host_and_port(address, 514))[0]  # type: ignore[assignment]
        connection = socket.socket(family, socket.SOCK_DGRAM)
        connection.settimeout(SYSLOG_TIMEOUT_SECONDS)
        try:
            connection.connect(peer)
        except OSError:
            connection.close()
            raise
        return connection


class WebhookSender:
    name = "webhook"

    def __init__(self, settings: Webhook, watch_name: str) -> None:
        import httpx  # Slow to import, and most watches have no webhook.

        self.settings, self._watch_name, self._failure = settings, watch_name, httpx.HTTPError
        headers = {"Content-Type": "application/json"} | settings.headers
        self._client = httpx.Client(headers=headers, timeout=settings.timeout_seconds)

    def encode(self, event: Event) -> bytes:
        envelope = {"alert_id": uuid.uuid4().hex, "time": event.time.isoformat(), "watch": self._watch_name}
        return json.dumps(envelope | {"message": event.message} | event.fields()).encode()

    def send(self, body: bytes) -> None:
        try:
            with self._client.stream("POST", str(self.settings.url), content=body) as response:
                status = response.status_code
        except self._failure as error:  # Its text may hold the address, which is often a secret.
            raise UndeliveredError(type(error).__name__) from None
        if not 200 <= status < 300:
            raise UndeliveredError(f"status {status}", retry=status not in HOPELESS_STATUSES)
