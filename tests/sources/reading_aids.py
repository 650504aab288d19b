"""Reads test inputs as the product does, and gives their flows as plain rows."""

import io

import polars as pl

from firstseen.sources.flow_table import to_frame
from firstseen.sources.inputs import read_streams
from firstseen.sources.reading import Reading
from firstseen.sources.streams import Stream

ENDS = ("src", "src_port", "dst", "dst_port", "protocol")
COUNTS = ("src_packets", "src_bytes", "dst_packets", "dst_bytes")


class Trickle(io.RawIOBase):
    """A pipe that has one chunk at hand for each read."""

    def __init__(self, chunks):
        self.chunks = list(chunks)

    def readinto(self, buffer):
        chunk = self.chunks.pop(0) if self.chunks else b""
        if len(chunk) > len(buffer):
            self.chunks.insert(0, chunk[len(buffer) :])
        buffer[: len(chunk)] = chunk = chunk[: len(buffer)]
        return len(chunk)


def stream_of(content, name="log"):
    """Text or bytes are a file, and a list of chunks is a pipe."""
    if isinstance(content, list):
        return Stream(name, Trickle(content), lambda count: None, is_file=False)
    data = content.encode() if isinstance(content, str) else content
    return Stream(name, io.BytesIO(data), lambda count: None, is_file=True)


def frame_of(batches, reading):
    return pl.concat([to_frame(batch.flows, reading.sensors) for batch in batches])


def read(content, reading=None):
    reading = reading or Reading()
    return frame_of(read_streams([stream_of(content)], reading), reading)


def rows(frame, *columns):
    """Times come as seconds since 1970."""
    return frame.with_columns(pl.col("start", "end").dt.epoch("us") / 1e6).select(columns).rows()
