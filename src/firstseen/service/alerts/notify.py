"""Alerts as messages for people: Slack, Teams, PagerDuty, mail and the rest, through Apprise."""

import json
import logging
import os
import ssl

from firstseen.app.settings import Notify
from firstseen.errors import InputError
from firstseen.outputs.terminal import printable
from firstseen.outputs.wording import scaled, sentence
from firstseen.service.alerts.sender import Sender, UndeliveredError
from firstseen.service.events import Event, IncidentEvent
from firstseen.workspace.packing import key_of

_TYPES = {"high": "failure", "medium": "warning", "low": "info"}
_GOOD_NEWS = ("closed", "sensor-back")


def _lines(event: Event, watch_name: str) -> list[str]:
    lines = [event.message]
    if isinstance(event, IncidentEvent):
        incident = event.incident
        lines += [
            f"Severity {incident.severity}, {scaled(incident.peak_bps, 'bit/s')} at peak, "
            f"since {incident.start:%Y-%m-%d %H:%M:%S} UTC.",
            sentence("; ".join(incident.reasons)),
        ]
    return [*lines, f"Watch {watch_name}, alert {event.alert_id}"]


class NotifySender(Sender):
    settings: Notify

    def __init__(self, settings: Notify, watch_name: str, key: str) -> None:
        """`key` says where the channel stands in the settings, since its address is a secret."""
        try:
            import apprise
        except ImportError:
            raise InputError(f"{key}: this channel needs Apprise: pip install 'firstseen[notify]'") from None
        logging.getLogger("apprise").propagate = False
        # Apprise's HTTP library would trust only the certificates that it ships.
        if system_store := ssl.get_default_verify_paths().cafile:
            os.environ.setdefault("REQUESTS_CA_BUNDLE", system_store)
        asset = apprise.AppriseAsset()
        asset.app_id = asset.app_desc = "firstseen"
        asset.app_url = asset.image_url_mask = asset.image_url_logo = ""  # Receivers would fetch these.
        self._apprise = apprise.Apprise(asset=asset)
        if not self._apprise.add([settings.url]):
            raise InputError(f"{key}.url: is not an address that Apprise knows, or lacks a part of one")
        self.settings, self._watch_name = settings, watch_name
        # Without a name the address picks the queue, so that reordering the settings sends no alert astray.
        self.name = f"notify-{settings.name or format(key_of(settings.url), '016x')[:8]}"

    def encode(self, event: Event) -> bytes:
        headline = event.message
        if isinstance(event, IncidentEvent):
            headline = f"{event.kind}: {event.incident.attack} on {event.network or event.incident.target}"
        message = {
            "subject": f"{self._watch_name}/{event.subject}",
            "title": printable(f"firstseen {headline}"),
            "body": "\n".join(map(printable, _lines(event, self._watch_name))),
            "notify_type": "success" if event.kind in _GOOD_NEWS else _TYPES[event.severity],
        }
        return json.dumps(message).encode()

    def send(self, body: bytes) -> None:
        message = json.loads(body)
        subject, service = message.pop("subject"), self._apprise[0]
        if type(service).__name__ == "NotifyPagerDuty":
            # All events of an incident update one page, and its closing resolves that.
            service.dedup, service.action = subject, "map"  # type: ignore[attr-defined]
        if not self._apprise.notify(**message, body_format="text"):
            raise UndeliveredError(f"{service.service_name} did not take it")
