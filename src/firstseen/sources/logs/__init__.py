"""Flow logs: Zeek, Suricata, nfdump, Argus and our own table of flows."""
