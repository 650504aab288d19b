"""Which names a lesson may have."""

import unicodedata
from collections.abc import Sequence

import numpy as np

from firstseen.errors import InputError
from firstseen.flows.state import MALFORMED
from firstseen.openset.binding import SEPARATOR
from firstseen.openset.detector import Detector
from firstseen.rows import BENIGN, UNKNOWN, Rows
from firstseen.workspace.unknown_traffic import TRAFFIC

MAX_NAME_LENGTH = 64


def require_plain_text(typed: str, what: str, max_length: int) -> None:
    if any(unicodedata.category(letter) in ("Cc", "Cf", "Cs", "Zl", "Zp") for letter in typed):
        raise InputError(f"the {what} {typed!r} holds a control character")
    if len(typed.strip()) > max_length:
        raise InputError(f"a {what} has at most {max_length} characters")


def class_name(typed: str, schema: str, classes: Sequence[str]) -> str:
    """A name that differs from a known class only in letter case means that class."""
    require_plain_text(typed, "name", MAX_NAME_LENGTH)
    name = typed.strip()
    if not name:
        raise InputError("the name is empty")
    if name.casefold() in (BENIGN, "normal"):
        raise InputError(f"the name {name!r} is reserved for traffic that is no attack", hint="use --benign")
    if name.casefold() == UNKNOWN or (schema == TRAFFIC and name.casefold() in MALFORMED.values()):
        raise InputError(f"the name {name!r} is reserved: choose another")
    alike = (known for known in classes if known.casefold() == name.casefold())
    return name if name in classes else next(alike, name)


def _protocols_by_class(detector: Detector) -> dict[str, set[str]]:
    """Of the attack classes that the traffic model was first trained on."""
    if not (binding := detector.binding):
        return {}
    column = detector.schema.binding.index("protocol") + 1  # A combination begins with a separator.
    protocols = np.array([combination.split(SEPARATOR)[column] for combination in binding.combinations])
    return {
        name: set(protocols[binding.taught[:, number]].tolist())
        for number, name in enumerate(detector.classes[: binding.first_classes])
        if name not in (BENIGN, UNKNOWN)
    }


def require_fitting_name(detector: Detector, name: str, rows: Rows) -> None:
    """The check cannot notice a built-in name on another protocol, because the two never compete."""
    known = _protocols_by_class(detector)
    given = set(rows.categories[:, rows.schema.categorical.index("protocol")].tolist())
    if name in known and not known[name] & given:
        theirs, ours = (" or ".join(sorted(protocols)).upper() for protocols in (known[name], given))
        others = [other for other, protocols in known.items() if protocols & given]
        choice = f", or one of {', '.join(others)}" if others else ""
        raise InputError(f"{name} is an attack over {theirs}, and this is {ours}: give it a new name{choice}")
