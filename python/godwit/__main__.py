"""The `godwit` command, which the package carries as a program."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

PROGRAM = Path(__file__).parent / "bin" / "godwit"


def main() -> NoReturn:
    # Python ignores these, and the program would inherit that.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    os.execv(PROGRAM, ["godwit", *sys.argv[1:]])


if __name__ == "__main__":
    main()
