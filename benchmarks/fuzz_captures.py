"""Feeds damaged captures to the readers and the meter. Run it with NUMBA_BOUNDSCHECK=1."""

import argparse
import io
from random import Random

import numpy as np

from firstseen.flows import decode
from firstseen.flows.meter import Meter
from firstseen.flows.schema import CARRIER
from firstseen.sources.captures.frames import read_frames
from firstseen.sources.reading import Reading
from firstseen.sources.streams import Stream
from tests.captured import conversation, pcap, pcapng, timed
from tests.flows.test_decode import WRAPPINGS, pieces

LINKS = (0, 1, 9, 50, 51, 101, 105, 113, 127, 239, 276)
TELLING_BYTES = (0, 1, 4, 6, 8, 17, 41, 43, 44, 47, 51, 0x45, 0x4F, 0x60, 0x81, 0x86, 0x88, 0xAA, 0xDD, 0xFF)


def damaged(data, random, keep=0):
    data = bytearray(data[: random.choice([len(data), random.randint(keep + 1, len(data))])])
    for _ in range(random.choice([0, 1, 2, 4, 16]) * (len(data) > keep)):
        data[random.randrange(keep, len(data))] = random.choice(
            [random.randrange(256), random.choice(TELLING_BYTES)]
        )
    return bytes(data)


def check(content):
    """Each frame is decoded from a buffer of its own size, so that a read past its end is out of bounds."""
    meter, packets, tally = Meter(capacity=16), np.zeros(3, decode.PACKET), np.zeros(4, np.int64)
    seen, batches = 0, []
    for data, frames in read_frames(Stream("fuzz", io.BytesIO(content), lambda _: None, True), Reading()):
        for frame in np.split(frames.copy(), len(frames)):
            alone = data[frame["offset"][0] :][: frame["captured"][0]].copy()
            frame["offset"], seen = 0, seen + 1
            batches += meter.feed(
                packets[: decode.decode(alone, frame, packets, tally)], int(frame["time"][0])
            )
    flows = np.concatenate([batch.flows for batch in (*batches, *meter.finish())])
    flows = flows[flows["marks"] & CARRIER == 0]
    if flows["src_packets"].sum() + flows["dst_packets"].sum() + tally[:3].sum() != seen:
        raise SystemExit(f"packets were lost from {content.hex()}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    random = Random(options.seed)
    seeds = [
        (link, [bytes(wrap(packet))[:200] for packet in conversation()]) for link, wrap in WRAPPINGS.values()
    ]
    seeds += [(101, [bytes(piece)[:200] for piece in pieces(version)]) for version in (4, 6)]
    for _ in range(options.cases):
        link, frames = random.choice(seeds)
        link = random.choice([link, link, random.choice(LINKS)])
        frames = timed([damaged(random.choice(frames), random) for _ in range(30)])
        content = random.choice([pcap(frames, link), pcapng(frames, (link,))])
        check(random.choice([content, damaged(content, random, keep=4)]))
    print(f"{options.cases} captures, none read out of bounds or miscounted")
