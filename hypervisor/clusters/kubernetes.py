"""Lists a Kubernetes cluster's nodes. The account needs only the `list` permission on nodes."""

import json
import time
from pathlib import Path
from typing import Any

from hypervisor import network_errors
from hypervisor.clusters import LIMIT_SECONDS, NodeListing
from hypervisor.clusters.kubernetes_nodes import report_of
from hypervisor.errors import HostError, HostUnreachable
from hypervisor.reports import Report

PAGE_SIZE = 200
CONNECT_SECONDS = 3.0


def read(config: Path, seconds: float = LIMIT_SECONDS, page_size: int = PAGE_SIZE) -> NodeListing:
    """Lists the nodes of the cluster that the kubeconfig file's current context names."""
    api = _connect(config)
    deadline = time.monotonic() + seconds
    nodes: dict[str, Report] = {}
    token = None
    with api.api_client:
        while True:
            try:
                page, token = _page(api, page_size, token, deadline)
            except HostError as error:
                if not nodes:
                    raise
                return NodeListing(nodes, f"The list broke off after {len(nodes)} nodes. {error}")
            nodes |= page
            if not token:
                return NodeListing(nodes)


def _connect(config: Path) -> Any:
    try:
        from kubernetes.client import ApiClient, Configuration, CoreV1Api
        from kubernetes.config import load_kube_config
    except ImportError:
        raise HostError("The workers lack the client. Install bookables[kubernetes].") from None
    settings = Configuration()
    try:
        load_kube_config(str(config), client_configuration=settings, persist_config=False)
    except Exception:
        # The error's message is left out, because it could quote a secret from the file.
        advice = "Check that it is YAML, and that its current context and the files it names exist."
        raise HostError(f"{config.name} is not a usable kubeconfig. {advice}") from None
    settings.retries = 0
    return CoreV1Api(ApiClient(settings))


def _page(
    api: Any, size: int, token: str | None, deadline: float
) -> tuple[dict[str, Report], str | None]:
    """Returns one page of nodes, and the token for the next page if there is one."""
    from kubernetes.client import ApiException
    from urllib3.exceptions import HTTPError

    if (left := deadline - time.monotonic()) <= 0:
        raise HostUnreachable("The API server did not answer in time.")
    try:
        # This asks for raw JSON, because the client's models are slow to build and refuse a node
        # that lacks a field.
        response = api.list_node(
            limit=size,
            _continue=token,
            timeout_seconds=max(1, int(left)),
            _request_timeout=(min(CONNECT_SECONDS, left), left),
            _preload_content=False,
        )
        status, body = response.status, response.data
    except ApiException as error:
        status, body = error.status, b""
    except HTTPError as error:
        cause = network_errors.explain(error)
        raise HostUnreachable(f"The API server cannot be reached. {cause}") from None
    if status in (401, 403):
        raise HostError(f"The API server does not let this account list nodes (HTTP {status}).")
    if status != 200:
        why = f"HTTP {status}" if status else "TLS failed"
        raise HostUnreachable(f"The API server gave no list of nodes ({why}).")
    try:
        answer = json.loads(body)
        nodes = {node["metadata"]["name"]: report_of(node) for node in answer["items"]}
        return nodes, answer["metadata"].get("continue")
    except (ValueError, KeyError, TypeError, AttributeError):
        raise HostError("The API server's answer could not be understood.") from None
