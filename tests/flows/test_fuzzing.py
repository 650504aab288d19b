import os
import subprocess
import sys


def test_damaged_frames_and_containers_read_nothing_out_of_bounds():
    command = [sys.executable, "-W", "ignore", "-m", "benchmarks.fuzz_captures", "--cases", "300"]
    result = subprocess.run(
        command, env=os.environ | {"NUMBA_BOUNDSCHECK": "1"}, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith("300 captures")
