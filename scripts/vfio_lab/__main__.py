"""python -m scripts.vfio_lab [build | up]"""

import argparse
import signal
import sys
from contextlib import suppress

from . import LabUnavailable
from .build import ensure_built
from .machine import running_lab


def main() -> None:
    parser = argparse.ArgumentParser(description="Builds the VFIO lab, or runs it until Ctrl-C.")
    parser.add_argument("action", choices=["build", "up"], nargs="?", default="build")
    action = parser.parse_args().action
    try:
        folder = ensure_built(print)
    except LabUnavailable as error:
        sys.exit(f"The VFIO lab cannot be built: {error}")
    print(f"The VFIO lab is in {folder}")
    if action == "up":
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt), running_lab(folder) as lab:
            print(f"libvirt answers at {lab.uri}", flush=True)
            signal.pause()


if __name__ == "__main__":
    main()
