"""Targets and expiries, as an analyst types them."""

from datetime import UTC, datetime

from firstseen.app.options import as_networks, as_time
from firstseen.errors import InputError
from firstseen.flows.addresses import Network


def as_target(given: str) -> Network:
    networks = as_networks(given)
    if len(networks) != 1:
        raise InputError("name one target: an address, or a prefix such as 192.0.2.0/24")
    return networks[0]


def as_expiry(given: str | datetime) -> datetime:
    """A time, or a length of time from now, such as 7d."""
    time = as_time(given)
    if time is None:
        raise InputError("the expiry is empty")
    if isinstance(given, datetime) or not given.strip().lower().endswith(tuple("smhdw")):
        return time
    now = datetime.now(UTC)
    return (now + (now - time)).replace(microsecond=0)  # `as_time` has read it as an age.
