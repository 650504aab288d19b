"""What is known about the columns of a public data set."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from firstseen.rows import Schema
from firstseen.sources.delimited import key


@dataclass(frozen=True)
class Dialect:
    schema: Schema
    spell: Callable[[str], str] = key
    """Gives every spelling of a column's name the same key."""
    headerless: Mapping[int, tuple[str, ...]] = field(default_factory=dict)
    """The columns of a file with no header, by their number."""
    derived: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The features that `repair` works out, each with the columns that it needs."""
    repair: Callable[[pl.DataFrame], pl.DataFrame] = lambda frame: frame
    """Takes the features that a file has, under the schema's names."""
    day_first: bool | None = None

    @cached_property
    def _features(self) -> dict[str, str]:
        return {self.spell(name): name for name in (*self.schema.numeric, *self.schema.categorical)}

    def feature(self, column: str) -> str | None:
        """The schema's name for a column, if it is one of its features."""
        return self._features.get(self.spell(column))

    def describes(self, columns: tuple[str, ...]) -> bool:
        return 2 * len(set(map(self.feature, columns)) - {None}) > len(self._features)
