"""NetFlow, IPFIX and sFlow datagrams."""
