"""The named networks, with their load against their capacity."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import func, select

from firstseen.cohorts.networks import NamedNetwork
from firstseen.service.health import WatchHealth
from firstseen.workspace.database import Database
from firstseen.workspace.tables import incidents


class NetworkRow(NamedTuple):
    network: NamedNetwork
    pps: float
    bps: float
    open_incidents: int

    @property
    def share_of_capacity(self) -> float | None:
        capacity = self.network.capacity_mbps
        return self.bps / (capacity * 1e6) if capacity else None


def _open_counts(database: Database) -> Counter[str]:
    query = select(incidents.c.network, func.count()).where(incidents.c.open).group_by(incidents.c.network)
    with database.read() as connection:
        return Counter({name: count for name, count in connection.execute(query) if name})


def network_rows(
    database: Database, named: Sequence[NamedNetwork], running: Sequence[WatchHealth]
) -> list[NetworkRow]:
    """Those under attack first, then the fullest. One that only a watch's settings name has only its name."""
    open_counts = _open_counts(database)
    reported = [*open_counts, *(name for watch in running for name in watch.load_by_network)]
    networks = {name: NamedNetwork(name, ()) for name in reported} | {it.name: it for it in named}
    rows = []
    for name, network in networks.items():
        # Watches may see the same packets, so the one that sees most stands for all.
        loads = (watch.load_by_network.get(name, (0, 0)) for watch in running)
        pps, bps = max(loads, key=lambda load: load[1], default=(0, 0))
        rows.append(NetworkRow(network, pps, bps, open_counts[name]))
    return sorted(
        rows, key=lambda it: (-it.open_incidents, -(it.share_of_capacity or 0), -it.bps, it.network.name)
    )
