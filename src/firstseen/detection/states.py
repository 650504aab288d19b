"""The groups of flow states that the policy reasons about."""

from firstseen.flows.state import State

CONVERSING = (State.ESTABLISHED, State.CHATTY)
"""Both sides are taking part, as far as the sensor can tell."""

IDLE = (State.EMPTY, State.HELD)
"""The connection is open, but carries little or nothing."""

CONNECTION_ATTACKS = (*IDLE, State.CHATTY)
"""The states in which an attack made of complete TCP connections shows."""

MIDSTREAM = (*CONVERSING, *IDLE, State.STRAY_ACK, State.BARE)
"""The states that a healthy TCP connection can seem to have after its handshake."""

HANDSHAKES = (State.HALF_OPEN, State.STRAY_REPLY)
"""A sample, or a sensor that sees one direction, also shows healthy handshakes in these states."""

SPLIT_BY_SAMPLING = (*CONVERSING, State.STRAY_ACK, State.UNANSWERED)
"""A sample shows a lasting conversation in one of these states, depending on which packets it holds."""

UNREACHED = (State.HALF_OPEN, State.UNANSWERED, State.BARE)
"""The states of clients that cannot reach their server."""
