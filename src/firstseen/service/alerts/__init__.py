"""Alerts on their way to syslog, a webhook, Apprise and the hook."""
