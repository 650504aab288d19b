"""The one path from flows to incidents. It has no clock, socket or database."""
