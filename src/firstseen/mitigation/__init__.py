"""Firewall rules for an incident. They are printed, never applied."""
