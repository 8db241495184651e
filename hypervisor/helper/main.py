"""The helper's entry point. It takes no arguments, and reads one request from standard input."""

from __future__ import annotations

import json
import os
import signal
import sys

from hypervisor.helper import verbs
from hypervisor.helper.host_os import RealHostOS
from hypervisor.helper.protocol import TIME_LIMITS, HelperError


def main() -> None:
    if sys.argv[1:]:
        sys.exit('Usage: echo \'{"protocol": 1, "verb": "check"}\' | sudo bookables-helper')
    # The lock file must be private, or any user could hold the lock and block the helper.
    os.umask(0o077)
    # A change must run to its end even if the caller disconnects.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGALRM, _exit_on_timeout)
    # Exiting in this way lets the helper start the monitors that it has paused.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    signal.alarm(30)
    try:
        verb, arguments = verbs.parse(_read_line())
        if verb in ("console", "guest_console"):
            # This import is late because the other verbs run every few seconds, and do not need it.
            from hypervisor.helper import console

            if verb == "console":
                stream = console.connect(RealHostOS(), arguments["domain"])
            else:
                stream = console.connect_guest(RealHostOS(), arguments["domain"], arguments["port"])
            signal.alarm(0)
            _write_answer({})
            console.relay(stream, 0, 1)
        elif verb == "gateway":
            from hypervisor.helper import gateway

            signal.alarm(0)
            _write_answer({})
            gateway.serve(RealHostOS(), 0, 1)
        else:
            signal.alarm(TIME_LIMITS[verb])
            # Nobody repeats the boot unit's call, so it waits out any change that is under way.
            host = RealHostOS(lock_wait_seconds=160) if verb == "prepare" else RealHostOS()
            _write_answer(verbs.run(host, verb, arguments))
    except (HelperError, OSError) as error:
        _write_answer(verbs.refusal(error))
        sys.exit(1)


def _read_line() -> bytes:
    """Reads the request one byte at a time, so as not to consume the stream that may follow."""
    line = bytearray()
    while len(line) <= verbs.MAX_REQUEST_BYTES and (byte := os.read(0, 1)) not in (b"", b"\n"):
        line += byte
    return bytes(line)


def _write_answer(answer: verbs.Json) -> None:
    print(json.dumps(answer), flush=True)


def _exit_on_timeout(_number: int, _frame: object) -> None:
    """Reports the timeout and exits. A verb could catch a `HelperError` and carry on."""
    _write_answer({"error": "timeout", "text": "The helper ran out of time."})
    sys.exit(1)
