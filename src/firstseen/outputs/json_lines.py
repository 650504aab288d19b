"""`--format json`: one object a line."""

import json
import sys
from collections.abc import Iterable, Mapping
from typing import Any


def print_json(objects: Iterable[Mapping[str, Any]]) -> None:
    for item in objects:
        sys.stdout.write(json.dumps(item) + "\n")
    sys.stdout.flush()
