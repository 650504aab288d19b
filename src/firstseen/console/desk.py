"""What every route works with."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Literal

from fastapi import Depends, Request
from pydantic import BaseModel, Field

from firstseen.app.settings import Settings
from firstseen.app.workspace import Workspace
from firstseen.console.jobs import Jobs
from firstseen.service.health import WatchHealth
from firstseen.workspace.incidents import IncidentFilter, Summary
from firstseen.workspace.packing import wall_time
from firstseen.workspace.watches import WatchStore


class IncidentQuery(BaseModel):
    since: datetime | None = None
    until: datetime | None = None
    target: str = ""
    attack: str = Field("", pattern=r"^[^\x00]*$")
    severity: Literal["", "low", "medium", "high"] = ""
    open: bool | None = None
    after: str = Field("", pattern=r"^[\w-]*$", description="The last id of the page before.")
    limit: int = Field(100, ge=1, le=1000)

    def where(self) -> IncidentFilter:
        return IncidentFilter(
            self.since, self.until, self.target.strip(), self.open, self.attack.strip(), self.severity
        )


@dataclass(frozen=True)
class Desk:
    workspace: Workspace
    settings: Settings
    jobs: Jobs = field(default_factory=Jobs)

    def watches(self) -> list[WatchHealth]:
        return [
            WatchHealth.model_validate(health) for health in WatchStore(self.workspace.database).healths()
        ]

    def stale(self) -> set[str]:
        """Open incidents that no sensor is now reporting on."""
        now, stale, fresh = wall_time(), set(), set()
        for watch in self.watches():
            stale.update(watch.stale(now))
            fresh.update(set(watch.open_incidents) - set(watch.stale(now)))
        return stale - fresh

    def page(self, query: IncidentQuery, limit: int) -> tuple[list[Summary], str | None]:
        """The incidents, and the id to go on after if there are more."""
        found = self.workspace.incidents.page(query.where(), limit + 1, query.after)
        return found[:limit], found[limit - 1]["id"] if len(found) > limit else None


def _desk(request: Request) -> Desk:
    return request.app.state.desk


AtDesk = Annotated[Desk, Depends(_desk)]
