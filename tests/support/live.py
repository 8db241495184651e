"""A site served by the real commands: web processes, scheduler, RQ workers and Redis."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import suppress

import requests
from redis import Redis, RedisError

from bookables.services.storage import host_specs
from tests.support.sites import Site, eventually

BOOKABLES = [sys.executable, "-m", "bookables"]
_RESERVED = []


def free_port():
    """It stays bound, so the kernel gives it to nobody else. A server can still listen on it."""
    _RESERVED.append(holder := socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder.getsockname()[1]


def http():
    session = requests.Session()
    # No proxy from the environment.
    session.trust_env = False
    return session


def answers(url):
    with suppress(requests.RequestException):
        return http().get(f"{url}/healthz", timeout=5).ok
    return False


def stop(process):
    process.terminate()
    try:
        process.wait(30)
    except subprocess.TimeoutExpired:
        process.kill()
        raise


class LiveSite(Site):
    def __init__(self, folder, database_url=None):
        super().__init__(folder, database_url)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.redis = Redis.from_url(self.settings.redis_url)
        self.processes = {}
        self.environment = os.environ | {
            "BOOKABLES_HOME": str(self.settings.home),
            "BOOKABLES_CLOCK_FILE": str(self.settings.clock_file),
            "BOOKABLES_DATABASE_URL": database_url or "",
            "BOOKABLES_REDIS_URL": "",
        }

    def close(self):
        self.stop(*reversed(self.processes))
        with self.app.app_context():
            host_specs.remove_domains()
        super().close()

    def start(self, name, *command):
        self.processes[name] = subprocess.Popen(command, env=self.environment)

    def stop(self, *names):
        for name in names:
            self.processes[name].terminate()
        for name in names:
            stop(self.processes.pop(name))

    def serve(self, workers=2):
        self.start("serve", *BOOKABLES, "serve", f"--port={self.port}", f"--workers={workers}")
        eventually(lambda: answers(self.url) and not self.down())

    def start_web(self, processes=2, program=BOOKABLES):
        self.start("web", *program, "web", f"--port={self.port}", f"--processes={processes}")
        eventually(lambda: answers(self.url))

    def start_redis(self):
        program = shutil.which("redis-server") or shutil.which("valkey-server")
        options = ["--port", "0", "--save", "", "--logfile", os.devnull]
        self.start("redis", program, *options, "--unixsocket", str(self.settings.redis_socket))
        eventually(self._redis_answers)

    def start_jobs(self, workers=2):
        self.start("scheduler", *BOOKABLES, "scheduler")
        for number in range(1, workers + 1):
            self.start(f"worker {number}", *BOOKABLES, "worker")

    def stop_jobs(self):
        self.stop("scheduler", "worker 1", "worker 2")

    def down(self):
        return http().get(f"{self.url}/healthz", timeout=30).json()["down"]

    def api(self, username, method, path, /, **body):
        headers = {"Authorization": f"Bearer {self.token(username)}"}
        url = f"{self.url}/api/v1{path}"
        response = http().request(method, url, headers=headers, json=body or None, timeout=60)
        return response.status_code, response.json() if response.content else None

    def _redis_answers(self):
        with suppress(RedisError):
            return self.redis.ping()
        return False
