"""Short texts that a workspace remembers by name, such as how far discovery has looked."""

from sqlalchemy import select

from firstseen.workspace.database import Database
from firstseen.workspace.tables import settings


def recall(database: Database, name: str) -> str | None:
    with database.read() as connection:
        return connection.scalar(select(settings.c.value).filter_by(name=name))


def remember(database: Database, name: str, value: str) -> None:
    with database.write() as connection:
        connection.execute(settings.delete().filter_by(name=name))
        connection.execute(settings.insert().values(name=name, value=value))
