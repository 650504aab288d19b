"""A place in a log that can be found again by content, after the file was renamed or copied."""

import json
import os
from dataclasses import asdict, dataclass, field
from hashlib import sha256
from pathlib import Path

EDGE_BYTES = 1024


def fingerprint(descriptor: int, offset: int) -> str:
    """Of the file's first bytes and of those just before the offset."""
    size = min(offset, EDGE_BYTES)
    return sha256(os.pread(descriptor, size, 0) + os.pread(descriptor, size, offset - size)).hexdigest()


@dataclass(frozen=True)
class Bookmark:
    offset: int = 0
    fingerprint: str = sha256().hexdigest()
    header: dict[str, str] = field(default_factory=dict)
    """The lines that a reader must see before it can go on from here, by their first word."""

    def fits(self, descriptor: int) -> bool:
        return fingerprint(descriptor, self.offset) == self.fingerprint

    def save(self, path: Path) -> None:
        draft = path.with_suffix(f".{os.getpid()}")
        with open(draft, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            json.dump({"version": 1} | asdict(self), file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)

    @staticmethod
    def load(path: Path) -> "Bookmark":
        if not path.exists():
            return Bookmark()
        saved = json.loads(path.read_text())
        return Bookmark(saved["offset"], saved["fingerprint"], saved["header"])
