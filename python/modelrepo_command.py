"""Starts the program. It stands outside the package, so that it does not pay for loading NumPy."""

import os
import signal
import sys


def main() -> None:
    folder = os.path.join(os.path.dirname(__file__), "modelrepo")
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would keep that
    # Where there is no /proc, the loader needs this to find the wheel's libraries.
    os.environ["LD_ORIGIN_PATH"] = folder
    os.execv(os.path.join(folder, "modelrepo"), sys.argv)
