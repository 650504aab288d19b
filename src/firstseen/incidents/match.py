"""The header match that an incident carries, and that its rules are written from."""

from dataclasses import dataclass

IPV6_HEADER_BYTES = 40
"""IPv6's length field leaves these out."""


@dataclass(frozen=True)
class Match:
    """The header fields that single out one vector at its target. Empty or None means any."""

    protocol: int | None
    src_ports: tuple[int, ...] = ()
    dst_ports: tuple[int, ...] = ()
    sources: tuple[str, ...] = ()
    """Only where a few addresses send nearly all of it, and never for reflectors, who are victims too."""
    flags_mask: int = 0
    flags_value: int = 0
    """TCP flags: `flags & flags_mask == flags_value`."""
    icmp_types: tuple[int, ...] = ()
    min_length: int | None = None
    max_length: int | None = None
    """IP bytes."""
    later_fragments: bool = False
    """Matches the fragments after the first, which have no ports."""
    shared_with_users: bool = False
    """Real users' packets look the same, so limit the rate instead of dropping."""
    first_fragments: bool = False
    """With `later_fragments`: matches the first piece too."""
