"""Finds denial-of-service attacks in network traffic, including kinds it has never seen."""
