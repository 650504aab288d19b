"""Addresses and protocol numbers, between the flow record's integers and what people read."""

from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network

MAPPED_IPV4 = 0xFFFF << 32
_HALF = 2**64

PROTOCOL_NAMES = {
    1: "icmp",
    2: "igmp",
    6: "tcp",
    17: "udp",
    47: "gre",
    50: "esp",
    58: "icmp6",
    132: "sctp",
}


def protocol_name(number: int) -> str:
    return PROTOCOL_NAMES.get(number, str(number))


def to_address(high: int, low: int) -> Address:
    address = IPv6Address(int(high) % _HALF * _HALF + int(low) % _HALF)
    return address.ipv4_mapped or address


def to_halves(address: Address) -> tuple[int, int]:
    packed = (int(address) | (MAPPED_IPV4 if address.version == 4 else 0)).to_bytes(16)
    return int.from_bytes(packed[:8], signed=True), int.from_bytes(packed[8:], signed=True)


def network_text(network: Network) -> str:
    return str(network.network_address if network.num_addresses == 1 else network)
