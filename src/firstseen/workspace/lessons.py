"""What analysts taught, kept so that it can be taught again to a newer model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sqlalchemy import bindparam, func, select

from firstseen.workspace.database import Database
from firstseen.workspace.packing import Arrays, pack, pack_keys, unpack, unpack_keys
from firstseen.workspace.tables import incidents, lessons


@dataclass(frozen=True)
class Lesson:
    schema: str
    name: str
    origin: str
    """The id of the candidate or incident."""
    members: np.ndarray
    """The keys of the unknown rows or incidents that it explains."""
    examples: Arrays


class LessonStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, lesson: Lesson, incident_ids: Sequence[str]) -> int:
        """It takes effect when a version that has it becomes active."""
        packed = {"members": pack_keys(lesson.members), "examples": pack(lesson.examples), "active": False}
        with self._database.write() as connection:
            insert = lessons.insert().values(vars(lesson) | packed).returning(lessons.c.id)
            id = connection.execute(insert).scalar_one()
            if incident_ids:
                name = incidents.update().filter_by(id=bindparam("named")).values(lesson=id)
                connection.execute(name, [{"named": incident} for incident in incident_ids])
        return id

    def get(self, id: int) -> Lesson:
        with self._database.read() as connection:
            row = connection.execute(select(lessons).filter_by(id=id)).one()
        return Lesson(row.schema, row.name, row.origin, unpack_keys(row.members), unpack(row.examples))

    def explained(self, schema: str) -> np.ndarray:
        """The members of every lesson that the active model has had."""
        with self._database.read() as connection:
            packed = connection.scalars(select(lessons.c.members).filter_by(schema=schema, active=True))
            return unpack_keys(b"".join(packed))

    def activate(self, schema: str, ids: Sequence[int]) -> None:
        """Incidents carry a lesson's name for as long as it is active, so a roll-back undoes a wrong name."""
        taught = select(lessons.c.name).where(lessons.c.id == incidents.c.lesson, lessons.c.active)
        with self._database.write("incidents") as connection:
            connection.execute(lessons.update().filter_by(schema=schema).values(active=lessons.c.id.in_(ids)))
            name = func.coalesce(taught.scalar_subquery(), incidents.c.judged)
            connection.execute(incidents.update().where(incidents.c.lesson > 0).values(attack=name))
