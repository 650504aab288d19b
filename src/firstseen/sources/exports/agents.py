"""Reads sFlow datagrams. Each agent is a sensor, whatever address its datagrams come from."""

from collections import Counter

import numpy as np

from firstseen.flows.decode import PACKET
from firstseen.flows.numbering import number_rows
from firstseen.sources.exports import sflow
from firstseen.sources.exports.datagrams import MALFORMED, Datagrams, SensorNumbers, address_text
from firstseen.sources.exports.lru import LruDict
from firstseen.sources.exports.rates import effective_rates
from firstseen.sources.exports.samples import SampleMeters, decode_frames
from firstseen.sources.exports.sequences import Sequence, count_gaps
from firstseen.sources.exports.sessions import MAX_SESSIONS
from firstseen.sources.reading import Reading
from firstseen.sources.records.buffer import RecordBuffer
from firstseen.sources.records.limits import MAX_SAMPLING


class SflowDecoder:
    """`decode` runs only compiled code. The work for each agent is left to `flush`, which runs less often."""

    def __init__(self, reading: Reading, sensors: SensorNumbers, meters: SampleMeters) -> None:
        self._reading, self._sensors, self._meters = reading, sensors, meters
        self._parser, self._packets = sflow.Parser(), RecordBuffer(PACKET)
        self._sequences: LruDict[tuple[str, int], Sequence] = LruDict(MAX_SESSIONS)

    @property
    def waiting(self) -> int:
        return max(self._parser.samples.size, self._parser.headers.size)

    def decode(self, block: Datagrams) -> None:
        first_row = self._parser.samples.size
        data, frames, malformed = self._parser.parse(block)
        self._reading.skip(MALFORMED, malformed)
        decode_frames(data, frames, self._packets, first_row)

    def flush(self) -> Counter[str]:
        """Passes the samples on to the meters. Returns the gaps in the sequence numbers, by agent."""
        headers = self._parser.headers.filled
        if not len(headers):
            return Counter()
        streams, firsts = number_rows(headers["agent_high"], headers["agent_low"], headers["sub_agent"])
        sequences, sensors = [], []
        for (high, low, sub_agent, _), count in zip(
            headers.take(firsts).tolist(), np.bincount(streams).tolist(), strict=True
        ):
            agent = address_text(high, low)
            sequences.append(self._sequences.get((agent, sub_agent)) or Sequence(agent))
            self._sequences.put((agent, sub_agent), sequences[-1])
            sensors.append(self._sensors.number(agent, count))
        self._meter_samples(streams, np.array(sensors), headers["sub_agent"][firsts])
        self._parser.clear()
        self._packets.size = 0
        return count_gaps(sequences, streams, headers["sequence"], np.ones(len(headers), np.int64))

    def _meter_samples(self, streams: np.ndarray, sensors: np.ndarray, sub_agents: np.ndarray) -> None:
        """`streams` has an entry for each header, and the other two for each stream."""
        samples, details = self._parser.samples.filled, self._parser.details.filled
        stream_of_sample = streams[samples["header"]]
        groups, firsts = number_rows(stream_of_sample << 32 | samples["rate"])
        sensors, sub_agents = sensors[stream_of_sample[firsts]], sub_agents[stream_of_sample[firsts]]
        admitted, rates = sensors >= 0, np.ones(len(firsts), np.int64)
        stated = samples["rate"][firsts[admitted]]
        rates[admitted] = effective_rates(self._reading, sensors[admitted], stated, MAX_SAMPLING)
        self._reading.rows += int(np.count_nonzero(admitted[groups]))
        self._meters.drops.count(samples, details["received"], groups, sensors, sub_agents, rates)
        self._meters.add(self._packets.filled, details, groups, sensors, rates)
