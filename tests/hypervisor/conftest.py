"""Hosts for the tests of the hypervisor package: `host` has one simulated A40."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

import pytest

from hypervisor import local_libvirt
from hypervisor.connect import open_host
from hypervisor.interface import Host
from hypervisor.model import LOCAL_URI, SIMULATED_URI, DesktopSpec, Device, HostConfig
from tests.support.standin.cards import Card
from tests.support.standin.host import StandInHost


@pytest.fixture(params=[SIMULATED_URI, pytest.param(LOCAL_URI, marks=pytest.mark.slow)])
def uri(request: pytest.FixtureRequest) -> str:
    return str(request.param)


@pytest.fixture
def new_config(uri: str, tmp_path: Path) -> Iterator[Callable[[], HostConfig]]:
    """Makes a site's view of the host. Whatever the site creates is removed afterwards."""
    if uri == LOCAL_URI:
        local_libvirt.ensure_daemon()
    with ExitStack() as cleanup:

        def make() -> HostConfig:
            site_id = uuid4().hex[:8]
            home = tmp_path / site_id
            home.mkdir(mode=0o700)
            config = HostConfig(
                "node", uri, home / "hosts", site_id, lambda: datetime.now(UTC), ("NVIDIA A40",)
            )
            cleanup.callback(local_libvirt.remove_site, config)
            return config

        yield make


@pytest.fixture
def config(new_config: Callable[[], HostConfig]) -> HostConfig:
    return new_config()


@pytest.fixture
def host(config: HostConfig) -> Iterator[Host]:
    with closing(open_host(config)) as host:
        yield host


@pytest.fixture
def new_desktop(host: Host) -> Callable[..., DesktopSpec]:
    def make(title: str = "A desktop") -> DesktopSpec:
        uuid = str(uuid4())
        spec = DesktopSpec(uuid, f"test-{uuid[:8]}", title, memory_mib=256, vcpus=1)
        host.create_desktop(spec)
        return spec

    return make


@pytest.fixture
def new_device(host: Host) -> Callable[..., Device]:
    (card,) = host.inventory().cards

    def make(profile: str = "A40-4Q") -> Device:
        device = Device(str(uuid4()), card.uid, profile)
        host.create_device(device)
        return device

    return make


@pytest.fixture
def stand_in() -> Iterator[Callable[..., tuple[StandInHost, Host]]]:
    """Makes a stand-in host with these cards, and opens it with the real drivers."""
    with ExitStack() as cleanup:

        def make(*cards: Card) -> tuple[StandInHost, Host]:
            rig = cleanup.enter_context(closing(StandInHost(*cards)))
            return rig, cleanup.enter_context(closing(open_host(rig.config())))

        yield make
