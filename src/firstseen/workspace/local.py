"""What is benign or usual on this network: exceptions and the baseline."""

import builtins
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, fields
from datetime import datetime
from typing import Any

from sqlalchemy import Row, bindparam, select

from firstseen.detection.local import Exemption, UsualLoad
from firstseen.incidents.incident import to_datetime
from firstseen.workspace.database import Database, NotFoundError
from firstseen.workspace.evidence import vector_key
from firstseen.workspace.packing import as_id, free_id, wall_time
from firstseen.workspace.tables import exceptions, incident_details, incidents, usual_loads


@dataclass(frozen=True)
class StoredException:
    id: str
    exemption: Exemption
    origin: str
    """The id of the incident or candidate that was called benign."""
    created: datetime

    def summary(self) -> dict[str, Any]:
        made = {"origin": self.origin, "created": self.created.isoformat()}
        return {"id": self.id} | asdict(self.exemption) | made


def _exception(row: Row) -> StoredException:
    exemption = Exemption(**{item.name: getattr(row, item.name) for item in fields(Exemption)})
    return StoredException(row.id, exemption, row.origin, to_datetime(row.created))


class ExceptionStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def list(self) -> builtins.list[StoredException]:
        with self._database.read() as connection:
            rows = connection.execute(select(exceptions).order_by(exceptions.c.created, exceptions.c.id))
            return [_exception(row) for row in rows]

    def add(
        self, exemptions: Iterable[Exemption], origin: str, incident_ids: Sequence[str]
    ) -> builtins.list[StoredException]:
        """There is one exception for a vector at a target, at the highest rate that was allowed."""
        with self._database.write("local", "incidents") as connection:
            stored = {it.id: it for it in self.list()}
            by_cohort = {(it.exemption.target, vector_key(it.exemption)): it.id for it in stored.values()}
            added = {}
            for new in exemptions:
                cohort = new.target, vector_key(new)
                if cohort not in by_cohort:
                    by_cohort[cohort] = free_id("e", " ".join(cohort), stored.__contains__)
                id = by_cohort[cohort]
                if id not in stored or stored[id].exemption.max_pps < new.max_pps:
                    created = wall_time()
                    connection.execute(exceptions.delete().filter_by(id=id))
                    connection.execute(
                        exceptions.insert().values(id=id, origin=origin, created=created, **vars(new))
                    )
                    stored[id] = StoredException(id, new, origin, to_datetime(created))
                added[id] = stored[id]
            self._mark(incident_ids, benign=True)
        return [*added.values()]

    def remove(self, id: str) -> StoredException:
        with self._database.write("local", "incidents") as connection:
            row = connection.execute(select(exceptions).filter_by(id=as_id(id))).first()
            if row is None:
                raise NotFoundError(f"there is no exception {id!r}; `firstseen exceptions` lists them")
            connection.execute(exceptions.delete().filter_by(id=row.id))
            query = select(incidents.c.id, incident_details.c.vectors).join(incident_details)
            excused = connection.execute(query.where(incidents.c.target == row.target, incidents.c.benign))
            self._mark([it.id for it in excused if vector_key(row) in it.vectors], benign=False)
        return _exception(row)

    def _mark(self, ids: Sequence[str], benign: bool) -> None:
        with self._database.write() as connection:
            change = incidents.update().filter_by(id=bindparam("marked")).values(benign=benign)
            if ids:
                connection.execute(change, [{"marked": id} for id in ids])


class BaselineStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def list(self) -> builtins.list[UsualLoad]:
        with self._database.read() as connection:
            return [UsualLoad(**row) for row in connection.execute(select(usual_loads)).mappings()]

    def change(
        self, function: Callable[[builtins.list[UsualLoad]], Sequence[UsualLoad]]
    ) -> Sequence[UsualLoad]:
        """Replaces the baseline with a function of it, in one step."""
        with self._database.write("local") as connection:
            loads = function(self.list())
            connection.execute(usual_loads.delete())
            if loads:
                connection.execute(usual_loads.insert(), [vars(load) for load in loads])
        return loads
