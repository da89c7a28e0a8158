"""The `plansmith` command, which lives in the library."""

import os
import signal
import sys

from ._ffi import ffi, lib


def main() -> int:
    # Python's own handler would hold Ctrl-C back until the library returned.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    words = [ffi.new("char[]", os.fsencode(word)) for word in ["plansmith", *sys.argv[1:]]]
    return int(lib.plansmith_cli_main(len(words), words))


if __name__ == "__main__":
    sys.exit(main())
