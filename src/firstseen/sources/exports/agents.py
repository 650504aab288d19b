"""sFlow agents: each is a sensor, whatever address its datagrams come from."""

from collections import Counter

import numpy as np

from firstseen.sources.exports import sflow
from firstseen.sources.exports.datagrams import MALFORMED, Admission, Datagrams, address_text, distinct
from firstseen.sources.exports.memory import Recent, Sequence, count_gaps
from firstseen.sources.exports.rates import settle_rates
from firstseen.sources.exports.samples import Samples
from firstseen.sources.exports.sessions import MAX_SESSIONS
from firstseen.sources.reading import Reading
from firstseen.sources.records.details import select
from firstseen.sources.records.limits import MAX_SAMPLING


class Agents:
    def __init__(self, reading: Reading, admission: Admission, samples: Samples) -> None:
        self._reading, self._admission, self._samples = reading, admission, samples
        self._sequences: Recent[tuple[str, int], Sequence] = Recent(MAX_SESSIONS)

    def decode(self, block: Datagrams) -> Counter[str]:
        """Returns the gaps in the sequence numbers, by agent."""
        parsed = sflow.parse(block)
        headers = parsed.headers
        self._reading.skip(MALFORMED, len(block.entries) - len(headers))
        firsts, streams = distinct(
            *(headers[name] for name in ("exporter", "agent_high", "agent_low", "sub_agent"))
        )
        sequences, numbers = [], []
        for (exporter, high, low, sub_agent, _), count in zip(
            headers.take(firsts).tolist(), np.bincount(streams).tolist(), strict=True
        ):
            agent = address_text(high, low) if high or low else block.exporters[exporter]
            sequences.append(self._sequences.get((agent, sub_agent)) or Sequence(agent))
            self._sequences.renew((agent, sub_agent), sequences[-1])
            numbers.append(self._admission.number(agent, count))
        self._take_samples(block, parsed, np.array(numbers, np.int64)[streams[parsed.samples["header"]]])
        return count_gaps(sequences, streams, headers["sequence"], np.ones(len(headers), np.int64))

    def _take_samples(self, block: Datagrams, parsed: sflow.Parsed, sensors: np.ndarray) -> None:
        samples, frames, details, sensors = (
            select(column, sensors >= 0)
            for column in (parsed.samples, parsed.frames, parsed.details, sensors)
        )
        self._reading.rows += len(samples)
        rates = settle_rates(self._reading, sensors, samples["rate"], MAX_SAMPLING)
        agents = sensors << 32 | parsed.headers["sub_agent"][samples["header"]]
        self._samples.drops.count(samples, agents, sensors, rates, details["received"])
        data = np.concatenate([block.data, parsed.rebuilt]) if len(parsed.rebuilt) else block.data
        self._samples.add(data, frames, details, sensors.astype(np.uint16), rates)
