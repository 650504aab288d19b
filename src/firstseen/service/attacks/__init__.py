"""One id for each attack, whichever sensors report it, and across restarts."""
