"""What every route works with."""

from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, Request

from firstseen.app.settings import Settings
from firstseen.app.workspace import Workspace
from firstseen.console.jobs import Jobs
from firstseen.service.health import WatchHealth, stale_ids
from firstseen.workspace.incidents import IncidentFilter, Summary
from firstseen.workspace.watches import WatchStore


@dataclass(frozen=True)
class Context:
    workspace: Workspace
    settings: Settings
    jobs: Jobs = field(default_factory=Jobs)

    def watches(self) -> list[WatchHealth]:
        return [
            WatchHealth.model_validate(health) for health in WatchStore(self.workspace.database).healths()
        ]

    def stale(self) -> set[str]:
        return stale_ids(self.workspace)

    def page(self, where: IncidentFilter, limit: int, after: str) -> tuple[list[Summary], str | None]:
        """The incidents, and the id to go on after if there are more."""
        found = self.workspace.incidents.page(where, limit + 1, after)
        return found[:limit], found[limit - 1]["id"] if len(found) > limit else None


def _context(request: Request) -> Context:
    return request.app.state.context


WithContext = Annotated[Context, Depends(_context)]
