"""pcap and pcapng files."""
