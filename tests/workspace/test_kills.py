"""Writers are killed at random moments, two at a time. Run as a program, this file is their parent."""

import os
import random
import signal
import subprocess
import sys
import time
from itertools import count
from pathlib import Path

import numpy as np

from firstseen.app.workspace import Workspace
from firstseen.detection.builtin import builtin_model
from firstseen.workspace.lessons import Lesson
from tests.workspaces import make_incident

ROUNDS = 6


def write_until_killed(location, writer, ready):
    workspace = Workspace(location)
    for step in count():
        id = f"w{writer}-{step}"
        workspace.incidents.record([make_incident(id, at=1000 * step, port=writer)])
        with workspace.database.write():
            lesson = workspace.lessons.add(Lesson("traffic", id, id, np.zeros(0), {}, [id]))
            lessons = [*workspace.models.active_version().lessons, lesson]
            version = workspace.models.add(builtin_model(), id, lessons=lessons)
        os.write(1, f"{id} {version.number}\n".encode())
        if step == 0:
            os.write(ready, b".")


def kill_writers(location):
    builtin_model()
    chance = random.Random(0)
    for turn in range(ROUNDS):
        waiting, ready = os.pipe()
        writers = [os.fork() or write_until_killed(location, 2 * turn + n, ready) for n in range(2)]
        os.close(ready)
        if turn:  # The first are killed while they make the tables.
            os.read(waiting, 1)
        time.sleep(chance.uniform(0, 0.3 if turn else 0.05))
        for writer in writers:
            os.kill(writer, signal.SIGKILL)
            assert os.waitpid(writer, 0)[1] == signal.SIGKILL


def test_nothing_acknowledged_is_lost_and_nothing_is_half_done(location):
    command = [sys.executable, "-m", "tests.workspace.test_kills", location]
    acknowledged = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True).splitlines()
    assert len(acknowledged) >= ROUNDS - 1
    with Workspace(location) as workspace:
        versions = workspace.models.versions()[1:]
        assert set(acknowledged) <= {f"{version.reason} {version.number}" for version in versions}
        assert [len(version.lessons) for version in versions] == [version.parent + 1 for version in versions]
        assert [version for version in versions if version.active] == versions[-1:]
        named = {summary["attack"] for summary in workspace.incidents.each()} - {"unknown"}
        assert named == {version.reason for version in versions}
        assert workspace.unknown.count() == workspace.incidents.count() >= ROUNDS - 1
        assert workspace.models.active().detector.classes == builtin_model().classes


if __name__ == "__main__":
    kill_writers(sys.argv[1])
