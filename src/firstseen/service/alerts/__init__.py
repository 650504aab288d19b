"""Alerts on their way to syslog and webhooks."""
