import gc
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from firstseen.flows.decode import PACKET
from firstseen.workspace.packing import pack, unpack


def test_threads_unpack_at_once_while_garbage_is_collected():
    packed, thresholds = pack({"packets": np.zeros(3, PACKET)}), gc.get_threshold()

    def read(depth):
        """Python's fault shows only between threads whose stacks differ in depth."""
        return read(depth - 1) if depth else len(unpack(packed)["packets"])

    def switch_threads(phase, info):
        time.sleep(0.0001)

    gc.callbacks.append(switch_threads)
    gc.set_threshold(20, 10**6, 10**6)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(read, range(40))) == [3] * 40
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(switch_threads)
