"""A real Slurm controller and a real Kubernetes API server, on loopback.

Their programs are unpacked into `.cache`, so that no service is installed on the machine.
"""

import ipaddress
import json
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import requests

from hypervisor.locking import file_lock
from tests.support.live import free_port, http
from tests.support.postgres import unavailable
from tests.support.sites import eventually

CACHE = Path(__file__).parents[2] / ".cache"
SLURM_PACKAGES = ["slurmctld", "slurm-client", "slurm-wlm-basic-plugins", "libjson-c5"]


def _installed(name, installer, install):
    folder = CACHE / name
    CACHE.mkdir(exist_ok=True)
    with file_lock(CACHE / f"{name}.lock"):
        if not (folder / "complete").exists():
            if not shutil.which(installer):
                unavailable(f"{name} is installed with {installer}, which this machine lacks")
            shutil.rmtree(folder, ignore_errors=True)
            try:
                install(folder)
            except subprocess.CalledProcessError as error:
                unavailable(f"{name} cannot be installed: {error.stderr[-500:]}")
            (folder / "complete").touch()
    return folder


def _run(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options)


def _unpack_slurm(folder):
    with tempfile.TemporaryDirectory() as downloads:
        _run("apt-get", "download", *SLURM_PACKAGES, cwd=downloads)
        for package in Path(downloads).glob("*.deb"):
            _run("dpkg", "--extract", package, folder)


def _install_kubernetes(folder):
    create = ("micromamba", "create", "--yes", "--quiet", "--prefix", folder)
    _run(*create, "--override-channels", "--channel", "conda-forge", "kubernetes-server", "etcd")


@contextmanager
def _server(log, *command, **options):
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def _await(process, log, check):
    eventually(lambda: process.poll() is not None or check(), 180)
    assert process.poll() is None, log.read_text()[-2000:]


class Slurm:
    def __init__(self, folder, nodes):
        """`nodes` has each node's name, and the rest of its line in slurm.conf."""
        # The controller can be told to bind its machine's name, but no address.
        if not ipaddress.ip_address(socket.gethostbyname(socket.gethostname())).is_loopback:
            unavailable("slurmctld would not bind loopback, since this machine's name does not")
        root = _installed("slurm", "apt-get", _unpack_slurm)
        (plugins,) = root.glob("usr/lib/*/slurm-wlm")
        self._folder, self._program = folder, next(root.glob("usr/sbin/slurmctld*"))
        self.config = folder / "slurm.conf"
        # What a machine with Slurm's commands installed would not need.
        self.environment = {
            "PATH": f"{root}/usr/bin:{os.environ['PATH']}",
            "LD_LIBRARY_PATH": f"{plugins}:{plugins.parent}",
        }
        settings = {
            "ClusterName": "test",
            "SlurmctldHost": f"localhost({socket.gethostbyname(socket.gethostname())})",
            "SlurmctldPort": free_port(),
            "CommunicationParameters": "NoCtldInAddrAny,NoInAddrAny",
            "SlurmUser": pwd.getpwuid(os.geteuid()).pw_name,
            "AuthType": "auth/none",
            "CredType": "cred/none",
            "PluginDir": plugins,
            "StateSaveLocation": folder,
            "SlurmctldPidFile": folder / "pid",
            "MailProg": "/bin/true",
            "GresTypes": "gpu,shard",
            "SelectType": "select/cons_tres",
            "SlurmdTimeout": 0,
            "PrivateData": "cloud",
            "MessageTimeout": 2,
        }
        lines = [f"{key}={value}" for key, value in settings.items()]
        lines += [
            f"NodeName={name} NodeAddr=127.0.0.1 Port={free_port()} {rest}"
            for name, rest in nodes.items()
        ]
        lines += ["PartitionName=one Nodes=ALL", "PartitionName=two Nodes=ALL"]
        self.config.write_text("\n".join(lines) + "\n")

    def control(self, *arguments):
        return subprocess.run(
            ["scontrol", *arguments], env=self._own_environment, capture_output=True, text=True
        )

    @contextmanager
    def running(self):
        log = self._folder / "log"
        with _server(log, self._program, "-D", env=self._own_environment) as process:
            _await(process, log, lambda: "UP" in self.control("ping").stdout)
            yield

    @property
    def _own_environment(self):
        return os.environ | self.environment | {"SLURM_CONF": str(self.config)}


def kubeconfig(cluster, account):
    config = {
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": account, "user": {"token": account}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": account}}],
        "current-context": "test",
    }
    return json.dumps(config)


class Kubernetes:
    """It has three accounts, each its own token: admin, reader and nobody."""

    def __init__(self, folder, port):
        self._folder, self.url = folder, f"https://127.0.0.1:{port}"
        self._certificate = folder / "apiserver.crt"
        self.process = None

    def call(self, account, method, path, body=None):
        headers = {"Authorization": f"Bearer {account}"}
        options = {"json": body, "headers": headers, "verify": self._certificate, "timeout": 60}
        return http().request(method, self.url + path, **options)

    def create(self, path, body):
        response = self.call("admin", "POST", path, body)
        assert response.status_code == 201, response.text

    def kubeconfig(self, account):
        cluster = {"server": self.url, "certificate-authority": str(self._certificate)}
        (path := self._folder / f"{account}.yaml").write_text(kubeconfig(cluster, account))
        return path

    def lets(self, account, path):
        with suppress(requests.RequestException, OSError):
            return self.call(account, "GET", path).ok
        return False

    def allow_listing_nodes(self, account):
        group, named = "rbac.authorization.k8s.io", {"metadata": {"name": "list-nodes"}}
        rule = {"apiGroups": [""], "resources": ["nodes"], "verbs": ["list"]}
        self.create(f"/apis/{group}/v1/clusterroles", named | {"rules": [rule]})
        binding = {
            "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": "list-nodes"},
            "subjects": [{"apiGroup": group, "kind": "User", "name": account}],
        }
        self.create(f"/apis/{group}/v1/clusterrolebindings", named | binding)
        eventually(lambda: self.lets(account, "/api/v1/nodes"))


@contextmanager
def running_kubernetes(folder):
    programs = _installed("kubernetes", "micromamba", _install_kubernetes) / "bin"
    store, peer, port = f"http://127.0.0.1:{free_port()}", free_port(), free_port()
    etcd = {
        "data-dir": folder / "etcd",
        "listen-client-urls": store,
        "advertise-client-urls": store,
        "listen-peer-urls": f"http://127.0.0.1:{peer}",
    }
    tokens = folder / "tokens.csv"
    tokens.write_text('admin,admin,1,"system:masters"\nreader,reader,2\nnobody,nobody,3\n')
    _run("openssl", "genrsa", "-out", key := folder / "accounts.key", "2048")
    api = {
        "etcd-servers": store,
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "endpoint-reconciler-type": "none",
        "secure-port": port,
        "cert-dir": folder,
        "token-auth-file": tokens,
        "authorization-mode": "RBAC",
        "service-account-issuer": "test",
        "service-account-key-file": key,
        "service-account-signing-key-file": key,
        "service-cluster-ip-range": "10.0.0.0/24",
    }

    def start(program, options):
        flags = (f"--{name}={value}" for name, value in options.items())
        return _server(folder / f"{program}.log", programs / program, *flags)

    cluster = Kubernetes(folder, port)
    with start("etcd", etcd), start("kube-apiserver", api) as cluster.process:
        log = folder / "kube-apiserver.log"
        _await(cluster.process, log, lambda: cluster.lets("admin", "/readyz"))
        cluster.allow_listing_nodes("reader")
        yield cluster
