import sys
from contextlib import contextmanager

import libvirt
import pytest

_OUTWARD = {"socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"}
_OUTWARD |= {"subprocess.Popen", "os.posix_spawn", "os.system"}
# An audit hook cannot be removed, so this one asks whoever is in here.
_watchers = []
sys.addaudithook(lambda event, arguments: _watchers and _watchers[0](event, arguments))


@pytest.fixture
def sealed(site, monkeypatch):
    """Inside it, a try to connect or to run a program is stopped, and fails the test."""
    tries, own_redis = [], str(site.settings.redis_socket)

    def stop(*what):
        tries.append(what)
        raise PermissionError(f"A generated request tried to reach out: {what}")

    def watch(event, arguments):
        if event in _OUTWARD and own_redis not in arguments:
            stop(event, arguments)

    @contextmanager
    def seal():
        # libvirt connects from C, where the hook cannot see it.
        monkeypatch.setattr(libvirt, "open", stop)
        _watchers.append(watch)
        try:
            yield
        finally:
            _watchers.clear()
        assert tries == []

    return seal
