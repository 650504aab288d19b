"""The outcome of testing an update on rows that were held out from it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Check:
    passed: bool
    reason: str
    """One sentence. For a failed check it names the class that conflicts."""
    before: dict[str, float]
    """Per class, the share of held-out rows whose verdict was that class."""
    after: dict[str, float]
