"""The program. It takes no arguments: one request comes on standard input."""

from __future__ import annotations

import json
import os
import signal
import sys

from hypervisor.helper import verbs
from hypervisor.helper.machine import ThisMachine
from hypervisor.helper.wire import SECONDS, Failure


def main() -> None:
    if sys.argv[1:]:
        sys.exit('Usage: echo \'{"protocol": 1, "verb": "check"}\' | sudo bookables-helper')
    # Nobody else may open the lock, and so hold it.
    os.umask(0o077)
    # A caller that hangs up must not cut a change short.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGALRM, _give_up)
    signal.alarm(30)
    try:
        verb, arguments = verbs.parse(_read_line())
        if verb in ("console", "guest_console"):
            # Imported late, since other verbs run every few seconds and need none of it.
            from hypervisor.helper import console

            if verb == "console":
                stream = console.connect(ThisMachine(), arguments["domain"])
            else:
                stream = console.connect_guest(
                    ThisMachine(), arguments["domain"], arguments["port"]
                )
            signal.alarm(0)
            _say({})
            console.relay(stream, 0, 1)
        else:
            signal.alarm(SECONDS[verb])
            _say(verbs.run(ThisMachine(), verb, arguments))
    except (Failure, OSError) as error:
        _say(verbs.refusal(error))
        sys.exit(1)


def _read_line() -> bytes:
    """Unbuffered, since a console's stream follows its request."""
    line = bytearray()
    while len(line) <= verbs.LONGEST_REQUEST and (byte := os.read(0, 1)) not in (b"", b"\n"):
        line += byte
    return bytes(line)


def _say(answer: verbs.Json) -> None:
    print(json.dumps(answer), flush=True)


def _give_up(_number: int, _frame: object) -> None:
    """Not a `Failure`, which a verb could catch and carry on from."""
    _say({"error": "timeout", "text": "The helper ran out of time."})
    sys.exit(1)
