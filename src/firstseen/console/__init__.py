"""The analyst's console and the HTTP API."""
