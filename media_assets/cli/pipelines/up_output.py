"""The process that reads what Dagster prints under `up`, and passes on what concerns the user."""

import os
import signal
import subprocess
import sys
import time

# It says that ./dagster.yaml is not used, and `up` has said which is.
_OTHER_SETTINGS = b"Found a dagster instance configuration value"
_STOPPING = b"KeyboardInterrupt received"
_SIGNAL_S = 0.5


def start() -> None:
    """From now on, all that this process and its children print goes through it."""
    reading, writing = os.pipe()
    subprocess.Popen([sys.executable, "-P", __file__], stdin=reading)
    for output in (sys.stdout, sys.stderr):
        os.dup2(writing, output.fileno())


def main() -> None:
    """It outlives Dagster's processes, each of which answers Ctrl-C with a traceback."""
    is_stopping = False

    def stop(*_: object) -> None:
        nonlocal is_stopping
        if not is_stopping:
            print("Stopping. The next start goes on from what is committed.", flush=True)
        is_stopping = True

    signal.signal(signal.SIGINT, stop)
    for line in sys.stdin.buffer:
        if b"Traceback" in line and not is_stopping:
            time.sleep(_SIGNAL_S)  # Ctrl-C may have reached its writer before this process
        if _STOPPING in line:
            stop()
        if not (is_stopping or _OTHER_SETTINGS in line):
            sys.stderr.buffer.write(line)
            sys.stderr.buffer.flush()


if __name__ == "__main__":
    main()
