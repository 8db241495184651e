"""`bookables`, on hosts whose first start call goes unanswered and leaves its thread behind."""

import threading

from bookables.cli import main
from bookables.settings import current_settings
from hypervisor.errors import OutcomeUnknown
from hypervisor.simulated.host import SimulatedHost

start = SimulatedHost.start


def start_or_hang(host, uuid):
    if not (mark := current_settings().home / "hung").exists():
        mark.touch()
        threading.Thread(target=threading.Event().wait, daemon=True).start()
        raise OutcomeUnknown("No answer.")
    start(host, uuid)


if __name__ == "__main__":
    SimulatedHost.start = start_or_hang
    main()
