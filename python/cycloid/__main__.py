"""The `cycloid` command."""

import signal
import sys

from . import _native


def main() -> None:
    """Run the same command that `cargo install` builds."""
    # The command answers Ctrl-C itself; Python's handler would raise a second time on the way out.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_native.run_command(["cycloid", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
