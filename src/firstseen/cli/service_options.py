"""The argument that `watch`, `serve` and `rules` share."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

Config = Annotated[
    Path | None,
    Parameter(metavar="FILE", env_var="FIRSTSEEN_CONFIG", help="Settings in TOML. Options add to them."),
]
