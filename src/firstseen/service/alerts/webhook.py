"""Alerts as POSTs of JSON."""

import ssl
import time
from email.utils import parsedate_to_datetime

import httpx
import truststore

from firstseen.app.settings import Webhook
from firstseen.service.alerts.sender import RejectedError, Sender, UndeliveredError, alert_json
from firstseen.service.events import Event

REJECTING_STATUSES = (400, 413, 415, 422)
MAX_RETRY_AFTER_SECONDS = 3600


def _retry_after_seconds(header: str) -> float:
    """It holds seconds or a date (RFC 9110, section 10.2.3)."""
    try:
        seconds = int(header) if header.isdigit() else parsedate_to_datetime(header).timestamp() - time.time()
    except ValueError:
        return 0
    return min(max(seconds, 0), MAX_RETRY_AFTER_SECONDS)


def _cause(error: BaseException) -> str:
    """Never the error's own text, which may hold the address, and that is often a secret."""
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return f"the system does not trust its certificate: {getattr(cause, 'verify_message', '')}"
        cause = cause.__cause__ or cause.__context__
    return type(error).__name__


class WebhookSender(Sender):
    name = "webhook"
    settings: Webhook

    def __init__(self, settings: Webhook, watch_name: str) -> None:
        self.settings, self._watch_name = settings, watch_name
        self._client = httpx.Client(
            headers={"Content-Type": "application/json"} | settings.headers,
            timeout=settings.timeout_seconds,
            verify=truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        )

    def encode(self, event: Event) -> bytes:
        return alert_json(event, self._watch_name)

    def send(self, body: bytes) -> None:
        try:
            with self._client.stream("POST", str(self.settings.url), content=body) as response:
                reason = f"status {response.status_code}"
        except httpx.HTTPError as error:
            raise UndeliveredError(_cause(error)) from None
        if response.status_code in REJECTING_STATUSES:
            raise RejectedError(reason)
        if not response.is_success:
            raise UndeliveredError(reason, _retry_after_seconds(response.headers.get("Retry-After", "")))
