"""The `kubejam` command. It imports little, so that even an early Ctrl-C ends it quietly."""

import gc
import signal
import sys

_INTERRUPTED = 130


def main() -> None:
    # Also where a shell started us in the background, with SIGINT ignored.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    gc.set_threshold(1_000_000)  # Imports make little garbage. A process that runs on sets its own.
    try:
        from kubejam.cli.app import run

        run()
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)


if __name__ == "__main__":
    main()
