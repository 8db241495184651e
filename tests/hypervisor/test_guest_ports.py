"""Looking up guests' addresses is shared fairly among them."""

import asyncio
import threading

import pytest

from hypervisor.helper.guest_ports import GuestPorts
from hypervisor.helper.protocol import HelperError
from tests.support.threads import run_async


def test_many_slow_lookups_for_one_guest_delay_no_other_guest():
    released = threading.Event()

    def slow():
        released.wait()
        raise HelperError("The slow answer.")

    def quick():
        raise HelperError("The quick answer.")

    async def work():
        ports = GuestPorts()
        probes = [asyncio.create_task(ports.connect("a", port, slow)) for port in range(1, 129)]
        await asyncio.sleep(0)
        try:
            with pytest.raises(HelperError, match="quick"):
                await ports.connect("b", 22, quick)
        finally:
            released.set()
        answers = await asyncio.gather(*probes, return_exceptions=True)
        assert set(map(str, answers)) == {"The slow answer."}

    run_async(work())
