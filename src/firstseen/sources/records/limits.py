"""The ranges that a reported value must lie in."""

MAX_PORT = 0xFFFF
MAX_PACKETS = 0xFFFFFFFF
MAX_BYTES = 1 << 48
LAST_SECOND = 1 << 33
"""Times from the year 2242 on are damage."""

ETHERNET_BYTES = 14
"""What a sensor that counts frames adds to each IP packet."""
