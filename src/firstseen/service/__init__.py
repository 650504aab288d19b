"""The watch loop, the HTTP API and the console."""
