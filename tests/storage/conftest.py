import shutil
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from uuid import uuid4

import libvirt
import pytest

from bookables.services.storage import host_specs
from hypervisor import local_libvirt
from hypervisor.virt.connection import resolve_uri
from tests.support.daemons import SecondDaemon


@pytest.fixture(scope="module")
def open_folder():
    """QEMU's account cannot enter pytest's own folders."""
    folder = Path(tempfile.mkdtemp(prefix="bookables-test-", dir="/var/tmp"))
    folder.chmod(0o755)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def first():
    local_libvirt.ensure_daemon()
    with closing(libvirt.open(resolve_uri("local"))) as raw:
        yield raw


@pytest.fixture(scope="module")
def daemon(first, open_folder):
    with closing(SecondDaemon(open_folder / "second")) as daemon:
        yield daemon


@pytest.fixture(scope="module")
def second(daemon):
    with closing(libvirt.open(daemon.uri)) as raw:
        yield raw


@pytest.fixture
def new_pool(open_folder):
    """Starts a pool on each daemon given, all on one folder. Returns its name and that folder."""
    with ExitStack() as cleanup:

        def make(*daemons, name=None, folder=None):
            name = name or f"test-{uuid4().hex[:8]}"
            folder = folder or open_folder / uuid4().hex[:8]
            folder.mkdir(exist_ok=True)
            xml = (
                f"<pool type='dir'><name>{name}</name><target><path>{folder}</path></target></pool>"
            )
            for raw in daemons:
                cleanup.callback(raw.storagePoolCreateXML(xml).destroy)
            return name, folder

        yield make


@pytest.fixture
def real(new_pool, site):
    """An in-process site whose domains are removed afterwards."""
    site.let_clock_run()
    yield site
    with site.app.app_context():
        host_specs.remove_domains()
