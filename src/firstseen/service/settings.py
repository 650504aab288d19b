"""The optional TOML file that `watch`, `serve` and `rules` share."""

import tomllib
from difflib import get_close_matches
from ipaddress import ip_network
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    HttpUrl,
    PlainValidator,
    ValidationError,
)

from firstseen.app.options import MAX_SAMPLING
from firstseen.errors import InputError
from firstseen.flows.addresses import Network


def host_and_port(address: str, default_port: int | None = None) -> tuple[str, int]:
    """Splits `HOST:PORT` or `SCHEME://HOST:PORT`. An IPv6 host is in brackets."""
    parts = urlsplit(address if "//" in address else f"//{address}")
    port = default_port if parts.port is None else parts.port
    if not parts.hostname or port is None:
        raise ValueError("expected HOST:PORT")
    parts.hostname.encode("idna")  # Sockets do this, and would raise on a name such as a..b.
    return parts.hostname, port


def _syslog_address(address: str) -> str:
    if not address.startswith(("/", "udp://", "tcp://")):
        raise ValueError("expected udp://HOST:PORT, tcp://HOST:PORT or a socket such as /dev/log")
    if not address.startswith("/"):
        host_and_port(address, 514)
    return address


def _listen_address(address: str) -> str:
    host_and_port(address)
    return address


Prefix = Annotated[Network, PlainValidator(lambda text: ip_network(str(text), strict=False))]
Count = Annotated[int, Field(ge=1, le=10**9)]
Duration = Annotated[float, Field(gt=0, le=10**6)]
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]
HeaderValue = Annotated[str, Field(pattern=r"^[!-~]([ -~]*[!-~])?$")]
"""Any other would fail at each delivery, long after the start."""


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Channel(Section):
    min_severity: Literal["low", "medium", "high"] = "medium"
    max_per_minute: Count = 60


class Syslog(Channel):
    address: Annotated[str, AfterValidator(_syslog_address)]


class Webhook(Channel):
    url: HttpUrl
    headers: dict[HeaderName, HeaderValue] = {}
    timeout_seconds: Duration = 5


class Metrics(Section):
    listen: Annotated[str, AfterValidator(_listen_address)]


class Retention(Section):
    days: float | None = Field(default=None, gt=0, le=36_500)
    """No limit by default, which would take the incidents of an old capture as soon as it was scanned."""
    max_incidents: Count = 100_000


class Triggers(Section):
    """When discovery runs: paper 000's update triggers."""

    every_minutes: Duration = 60
    unknown_rows: Count = 500
    unknown_share_rise: float = Field(default=0.1, gt=0, le=1)
    learn_attacks: bool = False


class Console(Section):
    hosts: list[str] = []
    """Names that browsers use for it, besides localhost and bare addresses."""


class Settings(Section):
    name: str | None = Field(default=None, pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$")
    own: list[Prefix] = []
    allow: list[Prefix] = Field(default=[], max_length=1000)
    exporters: list[Prefix] = []
    sampling: dict[str, Annotated[int, Field(ge=1, le=MAX_SAMPLING)]] = {}
    silent_after_seconds: Duration = 120
    syslog: Syslog | None = None
    webhook: Webhook | None = None
    metrics: Metrics | None = None
    retention: Retention = Retention()
    triggers: Triggers = Triggers()
    console: Console = Console()


def _complaint(error: Any) -> str:
    """Values are never repeated, since a webhook's address and headers are secrets."""
    key = ".".join(map(str, error["loc"]))
    if error["type"] != "extra_forbidden":
        return f"{key}: {error['msg'].removeprefix('Value error, ')}"
    sections = (Settings, Syslog, Webhook, Metrics, Retention, Triggers, Console)
    known = {name for section in sections for name in section.model_fields} - {error["loc"][-1]}
    guesses = get_close_matches(error["loc"][-1], known, n=1)
    return f"unknown key {key!r}" + "".join(f" (did you mean {guess!r}?)" for guess in guesses)


def load_settings(path: Path | None, **options: Any) -> Settings:
    """Command-line options come on top of the file: lists and tables are added to, other values replaced."""
    try:
        values = tomllib.loads(path.read_text("utf-8-sig")) if path else {}
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', error)}") from None
    _validated(values, f"{path}: ", partial=True)
    for key, option in options.items():
        if isinstance(option, dict):
            given = {name: value for name, value in option.items() if value is not None}
            option = values.get(key, {}) | given if given else None
        elif isinstance(option, list):
            option = values.get(key, []) + option
        if option is not None:
            values[key] = option
    return _validated(values, "")


def _validated(values: dict[str, Any], where: str, partial: bool = False) -> Settings:
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        # A key that the file lacks may still come from an option.
        faults = [fault for fault in error.errors() if not (partial and fault["type"] == "missing")]
        if faults:
            raise InputError(where + "; ".join(map(_complaint, faults))) from None
        return Settings()
