import subprocess
import sys


def test_the_commands_and_pyserq_start_without_the_berth_package():
    script = (
        "import sys, _berth, pyserq; status = _berth.berth(); print('berth' in sys.modules); sys.exit(status)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, "--version"], capture_output=True, text=True, check=True
    )
    version, loaded = done.stdout.splitlines()
    assert version.startswith("berth ")
    assert loaded == "False"
