"""A name server whose users go on while a flood of answered queries begins."""

from firstseen.flows.schema import SECOND, UDP
from firstseen.incidents.incident import to_datetime
from firstseen.simulation.capture_file import write_capture
from firstseen.simulation.scene import EPOCH
from tests.traffic import TARGET, packets, then, together, visits


def queries(rate, seconds, size, reply, **options):
    asked = packets(rate, seconds, UDP, size, port=53, **options)
    return together(asked, then(asked, 0.002, reply, reply=True))


def users(rate, seconds, **options):
    return queries(rate, seconds, (56, 130), 240, senders=5000, **options)


def flooded(rate=600, begin=30, end=45, target=TARGET):
    flood = queries(rate, end - begin, 77, 1300, start=begin, target=target)
    return together(users(30, end, target=target), visits(4, end, target=target), flood)


def saved(path, traffic):
    with path.open("wb") as file:
        write_capture(file, [traffic])
    return path


def at(second):
    return to_datetime(EPOCH + second * SECOND)
