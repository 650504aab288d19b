"""Unknown incidents as batches for the store: counts and flow samples, never feature vectors."""

import numpy as np

from firstseen.incidents.incident import Incident, Vector
from firstseen.rows import UNKNOWN
from firstseen.workspace.evidence import vector_key
from firstseen.workspace.packing import to_microseconds
from firstseen.workspace.unknown import Batch

TRAFFIC = "traffic"


def telling_vectors(incident: Incident) -> list[Vector]:
    """Those that the model did not know, or else all that it judged. Largest first."""
    judged = [vector for vector in incident.vectors if len(vector.windows) and len(vector.sample)]
    return [vector for vector in judged if vector.unknown] or judged


def users_of(incident: Incident, vector: Vector) -> np.ndarray:
    """Sample flows of the target's healthy traffic that shares the vector's protocol, state and service."""
    flows, example = incident.bystanders, vector.sample[0]
    alike = (flows["protocol"] == example["protocol"]) & (flows["state"] == example["state"])
    has_service = vector.port is not None and not vector.port_is_source
    return flows[alike & (flows["dst_port"] == example["dst_port"]) & has_service]


def vector_batch(incident: Incident, vector: Vector) -> Batch:
    facts = {
        "start": to_microseconds(incident.start),
        "end": to_microseconds(incident.end),
        "flows": incident.flows,
        "vector": {name: getattr(vector, name) for name in ("protocol", "state", "port", "port_is_source")},
        "peak_pps": vector.peak_pps,
    }
    # Shuffled, so that the first few are an even sample.
    windows = vector.windows[np.random.default_rng(0).permutation(len(vector.windows))]
    arrays = {"windows": windows, "sample": vector.sample, "users": users_of(incident, vector)}
    family = f"{vector.protocol} {vector.state}"
    return Batch(incident.id, incident.target, family, vector_key(vector), len(windows), facts, arrays)


def traffic_batches(incident: Incident) -> list[Batch]:
    vectors = telling_vectors(incident) if incident.attack == UNKNOWN else []
    return [vector_batch(incident, vector) for vector in vectors]
