"""Decides what each column of a table is: a feature, the label, the time, or something to leave out."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import polars as pl

from firstseen.errors import InputError
from firstseen.rows import Schema
from firstseen.sources.delimited import key, numbers
from firstseen.sources.tables.files import TableFile
from firstseen.sources.tables.labels import BENIGN_WORDS, tidy
from firstseen.sources.tables.times import holds_times, named_like_a_time

MAX_CATEGORIES = 500

_LABEL = re.compile(
    r"(attack|traffic|class|detailed|binary|multi)?(labels?|class|(sub)?category)\d?|y|target|outcome|xattack"
    r"|(is)?(attack|malicious|anomaly)|attack(cat|type|name|family|map|flag)|label(binary|multi|name|encoded)"
)
_CODES = re.compile(
    r"proto(col)?(type)?|(client|server)?tcpflags|icmp(ipv4)?(type|code)|dnsquerytype|ftpcommandretcode"
)
"""Whole numbers that name things, as in the NetFlow data sets. Protocol 17 is not more than protocol 6."""
_APPLICATION = "l7proto"
"""nDPI's two protocol numbers, with a point between them."""
_BY_NAME = {
    "an identifier": r"|id|uid|uuid|no|idx|index|row(id|number)?|unnamed\d*|(flow|session|record|event)id",
    "an address": r"(src|dst|dest|source|destination|[sd]|client|server)?(ip|addr|address|ipaddr(ess)?|mac)"
    r"|ipv[46](src|dst)addr|id(orig|resp)h",
    "a raw port": r"(l4|tcp|udp)?(src|dst|dest|source|destination|[sd]|ds|client|server)?port|id(orig|resp)p",
    "the difficulty": r"difficulty(level|score)?",
    "the source of the row": "dataset",
    "a label": _LABEL.pattern,
}
_ADDRESS = r"^(\d{1,3}(\.\d{1,3}){3}|[0-9a-fA-F]*(:[0-9a-fA-F]*){3,7}|[0-9a-fA-F:]*::[0-9a-fA-F:]*)$"
_HIERARCHY = (
    "proto(col)?(type)?",
    f"service|app(lication)?(proto)?|{_APPLICATION}",
    "(conn)?state|flag|tcpflags",
)


@dataclass(frozen=True)
class Choices:
    """What a user can say about a table's columns."""

    label_column: str | None = None
    benign_label: str | None = None
    ignore: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    """Columns to use as features although they look like identifiers, addresses, ports or times."""
    classes: tuple[str, ...] = ()
    """A label that differs from one of these only in letter case takes its spelling."""
    one_in: int = 1
    """Above 1, only every so many rows are kept."""
    categories: tuple[str, ...] = ()
    """Columns to use as categories, whatever they hold."""
    split_by: str | None = None
    """A column of times or of groups, which is read into `Table.split_keys` and is no feature."""
    needs_labels: bool = True
    """False lets a table lack the label column that is named here."""


def listed(names: Sequence[str], most: int = 12) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def position(file: TableFile, name: str) -> int | None:
    """Where the column of this name is, in any of its spellings."""
    for spell in (str, key, file.dialect.spell if file.dialect else key):
        spelled = [spell(column) for column in file.columns]
        if spell(name) in spelled:
            return spelled.index(spell(name))
    return None


def named_position(file: TableFile, name: str) -> int:
    found = position(file, name)
    if found is None:
        raise InputError(f"it has no column {name!r}. Its columns are {listed(file.columns, 100)}")
    return found


def find_label(file: TableFile, choices: Choices) -> int | None:
    """Of several columns named like labels, the one that has a benign value and tells most classes apart."""
    if choices.label_column is not None:
        return (named_position if choices.needs_labels else position)(file, choices.label_column)

    def merit(i: int) -> tuple[bool, bool, int]:
        values = set(tidy(file.first[:, i]).str.to_lowercase().unique())
        in_words = any(value[:1].isalpha() for value in values)
        return bool(values & {*BENIGN_WORDS}), in_words, len(values)

    skipped = {key(name) for name in (*choices.ignore, *choices.keep, *choices.categories)}
    keys = {i: key(name) for i, name in enumerate(file.columns) if key(name) not in skipped}
    return max((i for i in keys if _LABEL.fullmatch(keys[i])), key=merit, default=None)


def find_time(file: TableFile) -> int | None:
    named = (i for i, name in enumerate(file.columns) if named_like_a_time(name))
    return next(chain(named, (i for i in range(len(file.columns)) if is_time(file, i))), None)


def is_time(file: TableFile, i: int) -> bool:
    if file.dialect and file.dialect.feature(file.columns[i]):
        return False
    return named_like_a_time(file.columns[i]) or holds_times(file.first[:, i], file.decimal_mark)


def find_features(file: TableFile, choices: Choices) -> tuple[Schema, dict[str, str]]:
    """The schema of a table to train on, and the columns that are left out, each with the reason."""
    ignored, kept, marked = (
        {named_position(file, name) for name in names}
        for names in (choices.ignore, choices.keep, choices.categories)
    )
    split_by = None if choices.split_by is None else named_position(file, choices.split_by)
    label = find_label(file, choices)
    used: dict[str, int] = {}
    dropped = {}
    for i, typed in enumerate(file.columns):
        name = (file.dialect.feature(typed) if file.dialect else None) or typed
        if i == label:
            continue
        if i in ignored:
            dropped[typed] = "ignored"
        elif i == split_by:
            dropped[typed] = "decides the split"
        elif name in used:
            dropped[typed] = "a repeat"
        elif i not in kept | marked and (reason := _reason_to_drop(file, i, label)):
            dropped[typed or f"column {i + 1}"] = reason
        else:
            used[name] = i
    if not used:
        raise InputError(
            f"none of its columns can be a feature: {listed([f'{n} is {r}' for n, r in dropped.items()])}"
        )
    return _schema(file, used, {file.columns[i] for i in ignored}, marked), dropped


def _reason_to_drop(file: TableFile, i: int, label: int | None) -> str | None:
    name, column = file.columns[i], file.first[:, i]
    if file.dialect and file.dialect.feature(name):
        return None
    reason = next((reason for reason, names in _BY_NAME.items() if re.fullmatch(names, key(name))), None)
    if not reason and is_time(file, i):
        return "a time"
    if reason or file.dialect:
        return reason or f"not in the {file.dialect.schema.name} schema"  # type: ignore[union-attr]
    if re.search(r"[\W_](id|ID)$|[a-z]I[dD]$", name):
        return "an identifier"
    if column.dtype.is_temporal():
        return "a time"
    if _is_numeric(file, i):
        steps = numbers(column, file.decimal_mark).diff().drop_nulls()
        return "an identifier" if len(steps) >= 20 and (steps == 1).all() else None
    text = tidy(column).str.to_lowercase()
    if 2 * text.str.contains(_ADDRESS).sum() > len(text):
        return "an address"
    if text.n_unique() > min(MAX_CATEGORIES, max(20, len(text) // 2)):
        return "free text"
    if label is not None and text.is_in(BENIGN_WORDS).any():
        labels = tidy(file.first[:, label]).alias("label")
        if pl.DataFrame([text, labels]).n_unique() == max(labels.n_unique(), text.n_unique()):
            return "a label"
    return None


def _is_numeric(file: TableFile, i: int) -> bool:
    """Mostly numbers is enough: a stray word is then reported, and does not turn numbers into categories."""
    values = numbers(file.first[:, i], file.decimal_mark)
    return values.null_count() <= values.is_not_nan().sum()


def _holds_codes(file: TableFile, i: int) -> bool:
    """The first release of CICIoT2023 averages its protocol over many packets, which leaves a number."""
    name = key(file.columns[i])
    if not _CODES.fullmatch(name):
        return name == _APPLICATION
    values = numbers(file.first[:, i], file.decimal_mark).drop_nans()
    return bool((values == values.floor()).all())


def _schema(file: TableFile, used: dict[str, int], ignored: set[str], marked: set[int]) -> Schema:
    known = file.dialect.schema if file.dialect else Schema("", ())
    own = sorted((name for name in used if name not in known.numeric + known.categorical), key=key)
    coded = {name for name in own if _holds_codes(file, used[name])}
    coded |= {name for name, i in used.items() if i in marked}
    numeric = tuple(name for name in own if name not in coded and _is_numeric(file, used[name]))
    categorical = tuple(name for name in own if name not in numeric)
    if file.dialect is None:
        digest = hashlib.sha256(" ".join(map(key, own)).encode()).hexdigest()[:8]
        levels = ([name for name in categorical if re.fullmatch(level, key(name))] for level in _HIERARCHY)
        return Schema(f"table-{digest}", numeric, categorical, tuple(names[0] for names in levels if names))
    present = {*used, *(name for name, needs in file.dialect.derived.items() if set(needs) <= set(used))}
    present -= set(map(file.dialect.feature, ignored))
    return replace(
        known,
        numeric=(*(name for name in known.numeric if name in present - coded), *numeric),
        categorical=(
            *(name for name in known.categorical if name in present),
            *(name for name in known.numeric if name in coded),
            *categorical,
        ),
        hierarchy=tuple(name for name in known.hierarchy if name in present),
    )


def missing_features(file: TableFile, schema: Schema) -> list[str]:
    derived = file.dialect.derived if file.dialect else {}

    def has(name: str) -> bool:
        return position(file, name) is not None or (name in derived and all(map(has, derived[name])))

    return [name for name in (*schema.numeric, *schema.categorical) if not has(name)]


def pick_schema(file: TableFile, schemas: Sequence[Schema]) -> Schema | None:
    """The schema that this table is meant for: its dialect's, or the one with most features in common."""
    if file.dialect:
        return next((schema for schema in schemas if schema.name == file.dialect.schema.name), None)

    times = {i for i in range(len(file.columns)) if is_time(file, i)} if len(schemas) > 1 else set()

    def fit(schema: Schema) -> tuple[float, bool, int]:
        features = len(schema.numeric) + len(schema.categorical)
        # A model that reads a time gives way to one that was trained again without it.
        timeless = not any(position(file, name) in times for name in schema.numeric)
        return 1 - len(missing_features(file, schema)) / features, timeless, features

    return max((schema for schema in schemas if fit(schema)[0] >= 0.5), key=fit, default=None)
