"""A numbered version of a model, and the built-in model as version 0."""

import hashlib
from dataclasses import asdict, dataclass
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple

from firstseen.detection.builtin import builtin_model, builtin_model_path
from firstseen.openset.detector import Detector
from firstseen.workspace.unknown_traffic import TRAFFIC

BUILT_IN = 0


@dataclass(frozen=True)
class Version:
    number: int
    """Counted across the workspace's schemas."""
    schema: str
    parent: int | None
    """The version that was active when this one was made."""
    created: datetime | None
    reason: str
    classes: list[str]
    check: dict[str, Any] | None
    """The fields of the Check that it passed."""
    lessons: list[int]
    """All that it was taught since it was trained, in order."""
    base: str
    """What they were taught to: a version's number, or the digest of a built-in model."""
    active: bool

    def __str__(self) -> str:
        return f"{self.schema} version {self.number}" + (" (built in)" if self.number == BUILT_IN else "")

    @property
    def grew_from_built_in(self) -> bool:
        """As opposed to a model that was trained here, or imported whole."""
        return not self.base.isdigit()

    @property
    def is_behind(self) -> bool:
        """Whether it grew from the built-in model of another release."""
        return self.grew_from_built_in and self.base != builtin_digest()

    def summary(self) -> dict[str, Any]:
        values = asdict(self) | {"created": self.created and self.created.isoformat()}
        return {"version": values.pop("number"), **values}


class Model(NamedTuple):
    version: Version
    detector: Detector


@cache
def builtin_digest() -> str:
    return "sha256:" + hashlib.sha256(builtin_model_path().read_bytes()).hexdigest()[:16]


def builtin(active: bool = True) -> Model:
    detector = builtin_model()
    classes, reason = list(detector.classes), "built in"
    return Model(
        Version(BUILT_IN, TRAFFIC, None, None, reason, classes, None, [], builtin_digest(), active), detector
    )
