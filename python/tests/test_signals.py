import shutil
import signal
import subprocess
import sys
import time

import pytest

WHEELS_COMMAND = [sys.executable, "-c", "import sys, _berth; sys.exit(_berth.berth())"]
LONG_WRITE = ["traffic", "--rate=1000", "--prompt=100", "--output=10", "--requests=2000000"]


@pytest.mark.parametrize("command", [WHEELS_COMMAND, [shutil.which("berth")]], ids=["wheel", "on-path"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_during_a_write_leaves_only_the_earlier_file(tmp_path, command, number):
    out = tmp_path / "trace.csv"
    out.write_text("earlier")
    with subprocess.Popen([*command, *LONG_WRITE, "--out", out], stdout=subprocess.DEVNULL) as child:
        while not any(size(draft) for draft in tmp_path.glob(".berth-*")):
            assert child.poll() is None, "the command ended before its draft was seen"
            time.sleep(0.002)
        child.send_signal(number)
    assert child.returncode == -number
    assert list(tmp_path.iterdir()) == [out]
    assert out.read_text() == "earlier"


def size(path):
    # The empty draft that tests the folder is gone at once.
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
