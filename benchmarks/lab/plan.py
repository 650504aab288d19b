"""Who is where in the lab, and when things happen, in seconds from its start."""

from ipaddress import ip_network

CLIENTS = ip_network("198.18.0.0/15")
SERVERS = ip_network("203.0.113.0/24")
GATEWAY = "203.0.113.1"
BALANCER, BACKENDS = "203.0.113.10", ("203.0.113.101", "203.0.113.102", "203.0.113.103")
DNS, NTP, SYSLOG = "203.0.113.53", "203.0.113.123", "203.0.113.14"
BACKUP, SPEED_TEST, VOICE = "203.0.113.73", "203.0.113.52", "203.0.113.60"

# Over a minute of ordinary load comes before each event. The crowd is last, so that it hides no other.
RESTART = (70, 78)
OUTAGE = (145, 175)
BACKEND_RESTART = (240, 250)
CROWD = (315, 355)
END = 365

PAGES = 12
"""The web site's files are named 0 to 11, and grow from 400 bytes to 35 kB."""
NAMES = [f"{'host' * (1 + number % 5)}{number}.lab.example" for number in range(200)]
