"""Lists a Slurm cluster's nodes by running Slurm's own commands."""

import json
import os
import re
import subprocess
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from hypervisor.clusters import LIMIT_SECONDS, NodeListing, whole_number
from hypervisor.errors import HostError, HostUnreachable
from hypervisor.reports import GpuGroup, Report

# The first command needs Slurm 23.02 or later, and the second lists nodes only in earlier versions.
# Slurm can be built without JSON, so the text command is the last resort.
_JSON_COMMANDS = (("scontrol", "--all", "--json", "show", "nodes"), ("sinfo", "--json"))
_TEXT_COMMAND = ("scontrol", "--all", "--oneliner", "show", "nodes")
_UNAVAILABLE_STATES = {
    "DOWN",
    "DRAIN",
    "FAIL",
    "MAINT",
    "MAINTENANCE",
    "INVALID_REG",
    "FUTURE",
    "ERROR",
}
_ENTRY = re.compile(r"(?P<name>[^:]+)(?::(?P<type>[^:]+))?:(?P<count>\d+)(?P<unit>[KM]?)")
_MIG = re.compile(r"\d+g\.\d+gb")
_UNITS = {"": 1, "K": 1024, "M": 1024**2}


def read(config: Path | None, seconds: float = LIMIT_SECONDS) -> NodeListing:
    """Lists the nodes of the cluster that the slurm.conf file at `config` describes.

    Without `config`, Slurm's commands use the cluster that the server itself is set up for.
    """
    environment = os.environ | ({"SLURM_CONF": str(config)} if config else {})
    deadline = time.monotonic() + seconds
    for command in _JSON_COMMANDS:
        if listing := parse_json(_run(command, environment, deadline).stdout):
            return listing
    done = _run(_TEXT_COMMAND, environment, deadline)
    if done.returncode:
        raise HostError(f"scontrol failed: {done.stderr.strip()[-300:]}")
    return parse_text(done.stdout)


def _run(
    command: tuple[str, ...], environment: Mapping[str, str], deadline: float
) -> subprocess.CompletedProcess[str]:
    try:
        done = subprocess.run(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=max(0.1, deadline - time.monotonic()),
        )
    except FileNotFoundError:
        raise HostError(f"{command[0]} is not installed where the workers run.") from None
    except subprocess.TimeoutExpired:
        raise HostUnreachable("The Slurm controller did not answer in time.") from None
    # The exit status is not enough: without a controller, the sinfo of Slurm 22.05 still succeeds,
    # and prints an empty list of nodes.
    if re.search("Unable to contact|timed out", done.stderr):
        raise HostUnreachable("The Slurm controller cannot be reached.")
    return done


def parse_json(output: str) -> NodeListing | None:
    """Parses the output of a JSON command. Returns None unless it is a complete list of nodes."""
    try:
        answer = json.loads(output)
        if answer.get("errors"):
            return None
        return NodeListing({node["name"]: _from_json(node) for node in answer["nodes"]})
    except (ValueError, KeyError, TypeError, AttributeError):
        return None


def _from_json(node: dict[str, Any]) -> Report:
    def number(key: str) -> int | None:
        value = node.get(key)
        if isinstance(value, dict):
            value = value.get("number") if value.get("set") else None
        return whole_number(value)

    state = node.get("state", [])
    return _report(
        states=[*([state] if isinstance(state, str) else state), *node.get("state_flags", [])],
        gres=node.get("gres"),
        registered=bool(number("slurmd_start_time")),
        reason=node.get("reason") or "",
        report=Report(
            cpus=number("cpus"),
            memory_mib=number("real_memory"),
            system=node.get("operating_system") or None,
        ),
        version=node.get("version") or node.get("slurmd_version"),
    )


def parse_text(output: str) -> NodeListing:
    """Parses the output of `scontrol --oneliner show nodes`."""
    nodes = {}
    for line in output.splitlines():
        if line.startswith("NodeName="):
            # Free text, such as a reason, comes last and must not override a real field.
            pairs = re.findall(r"(\w+)=(.*?)(?= +\w+=| *$)", line)
            node = dict(reversed(pairs))
            nodes[node["NodeName"]] = _report(
                states=node.get("State", "").replace("*", "+NOT_RESPONDING").split("+"),
                gres=node.get("Gres"),
                registered=node.get("SlurmdStartTime", "None") != "None",
                reason=re.sub(r" \[\S+@\S+\]$", "", node.get("Reason", "")),
                report=Report(
                    cpus=whole_number(node.get("CPUTot")),
                    memory_mib=whole_number(node.get("RealMemory")),
                    system=node.get("OS"),
                ),
                version=node.get("Version"),
            )
    if not nodes and "No nodes in the system" not in output:
        raise HostError("scontrol's answer could not be understood.")
    return NodeListing(nodes)


def _report(
    *,
    states: list[str],
    gres: str | None,
    registered: bool,
    reason: str,
    report: Report,
    version: str | None,
) -> Report:
    flags = {state.upper() for state in states}
    closed = ", ".join(
        sorted(flag.lower().replace("_", " ") for flag in flags & _UNAVAILABLE_STATES)
    )
    report = replace(
        report,
        software=f"slurmd {version}" if version else None,
        closed=f"{closed.capitalize()}{f': {reason}' if reason else ''}" if closed else None,
        silent="NOT_RESPONDING" in flags,
    )
    # The controller shows no GPUs for a node until that node has registered with it.
    if gres is None or (gres in ("", "(null)") and not registered):
        return replace(report, problem="It has not reported its GPUs to Slurm.")
    try:
        return replace(report, gpus=parse_gres(gres))
    except ValueError as error:
        return replace(report, problem=str(error))


def parse_gres(gres: str) -> list[GpuGroup]:
    """Parses a node's generic resources (GRES), such as "gpu:a100:4(S:0-1),shard:16"."""
    whole: Counter[str | None] = Counter()
    mig: Counter[str] = Counter()
    shares: dict[str, int] = {}
    # Text in parentheses lists sockets and indexes, and is never a count.
    bare = re.sub(r":?\(null\)|\([^)]*\)|:no_consume", "", gres)
    for entry in bare.split(","):
        if (name := entry.partition(":")[0]) not in ("gpu", "shard", "mps"):
            continue
        if not (found := _ENTRY.fullmatch(entry)):
            raise ValueError(f"Its GRES could not be understood: {entry[:80]}")
        count = int(found["count"]) * _UNITS[found["unit"]]
        if name != "gpu":
            kind = "shards" if name == "shard" else "MPS shares"
            shares[kind] = shares.get(kind, 0) + count
        elif shape := _MIG.search(found["type"] or ""):
            mig[f"MIG {shape[0]}"] += count
        else:
            whole[found["type"]] += count
    groups = [GpuGroup(model, count) for model, count in whole.items() if count]
    if mig:
        # Slurm does not say how many cards these MIG instances are on.
        groups.append(GpuGroup(slices=dict(mig)))
    if shares and groups:
        groups[0] = replace(groups[0], slices={**groups[0].slices, **shares})
    return groups
