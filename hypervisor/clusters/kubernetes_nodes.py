"""Turns one Kubernetes node object into a report.

A GPU resource such as `nvidia.com/gpu` may count cards, MIG slices or time-sliced replicas, so the
node's labels are needed to tell them apart.
"""

import json
import re
from collections import defaultdict
from dataclasses import replace
from typing import Any, NamedTuple

from hypervisor.clusters import whole_number
from hypervisor.reports import GpuGroup, Report

HAMI = "hami.io/node-nvidia-register"
_NVIDIA = "nvidia.com/"
# These labels show that a node has a card, even if no device plugin has announced it.
_GPU_PRESENT_LABELS = ("nvidia.com/gpu.present", "feature.node.kubernetes.io/pci-10de.present")
_POWERS = {"": 0, "k": 1, "K": 1, "M": 2, "G": 3, "T": 4, "P": 5}


class _HamiCard(NamedTuple):
    model: str
    splits: int
    vram_mib: int | None
    healthy: bool


def report_of(node: dict[str, Any]) -> Report:
    status = node.get("status", {})
    capacity, info = status.get("capacity", {}), status.get("nodeInfo", {})
    ready = next((c["status"] for c in status.get("conditions", []) if c["type"] == "Ready"), None)
    cordoned = node.get("spec", {}).get("unschedulable")
    report = Report(
        cpus=whole_number(capacity.get("cpu")),
        memory_mib=_mib(capacity.get("memory", "")),
        system=info.get("osImage") or None,
        software=f"kubelet {info['kubeletVersion']}" if info.get("kubeletVersion") else None,
        closed="Cordoned" if cordoned else "Not ready" if ready == "False" else None,
        silent=ready == "Unknown",
    )
    try:
        return replace(report, gpus=_gpus(node["metadata"], capacity))
    except ValueError as error:
        return replace(report, problem=str(error))


def _gpus(metadata: dict[str, Any], capacity: dict[str, str]) -> list[GpuGroup]:
    if register := metadata.get("annotations", {}).get(HAMI):
        return _from_hami(register)
    if not capacity:
        raise ValueError("It has not reported its capacity to Kubernetes.")
    all_labels = metadata.get("labels", {})
    labels = {key.removeprefix(_NVIDIA): value for key, value in all_labels.items()}
    offered = {
        key.removeprefix(_NVIDIA): count
        for key, value in capacity.items()
        if key.startswith(_NVIDIA) and (count := _parse_quantity(value))
    }
    if "gpu.product" not in labels:
        if offered:
            # Without GPU feature discovery, nothing tells replicas and MIG slices from cards.
            return [GpuGroup(slices={f"{_NVIDIA}{name}": count for name, count in offered.items()})]
        if any(all_labels.get(label) == "true" for label in _GPU_PRESENT_LABELS):
            raise ValueError("It has a GPU that no device plugin has announced.")
        return []
    model, _, shape = labels["gpu.product"].removesuffix("-SHARED").partition("-MIG-")
    shared = (whole_number(labels.get("gpu.replicas")) or 1) > 1
    sharing = "MPS" if labels.get("gpu.sharing-strategy") == "mps" else "time-slicing"
    slices: dict[str, int] = defaultdict(int)
    for name, count in offered.items():
        resource = name.removesuffix(".shared")
        replicas = whole_number(labels.get(f"{resource}.replicas")) or 1
        cut = shape if resource == "gpu" else resource.removeprefix("mig-")
        if cut and (resource == "gpu" or resource.startswith("mig-")):
            slices[f"MIG {cut}{f' {sharing} replicas' if replicas > 1 else ''}"] += count
        elif resource == "gpu" and (shared or name != resource):
            slices[f"{sharing} replicas"] += count
    if shape:
        # Under the "single" strategy, the count and the memory describe slices too.
        return [GpuGroup(model, slices=dict(slices))]
    cards, vram_mib = (whole_number(labels.get(key)) for key in ("gpu.count", "gpu.memory"))
    return [GpuGroup(model, cards, vram_mib, dict(slices))]


def _from_hami(register: str) -> list[GpuGroup]:
    """Reads the cards from the annotation that HAMi, a GPU-sharing scheduler, puts on a node."""
    try:
        cards = _hami_cards(register)
    except (ValueError, KeyError, IndexError, TypeError):
        raise ValueError("Its HAMi annotation could not be understood.") from None
    alike = defaultdict(list)
    for card in cards:
        alike[card.model.removeprefix("NVIDIA-"), card.vram_mib, card.healthy].append(card.splits)
    return [
        GpuGroup(
            model,
            len(splits),
            vram_mib,
            {"HAMi shares": sum(splits)},
            problem=None if healthy else "HAMi reports it unhealthy.",
        )
        for (model, vram_mib, healthy), splits in alike.items()
    ]


def _hami_cards(register: str) -> list[_HamiCard]:
    # Since version 2.8, HAMi writes JSON, and leaves out values that are zero or false.
    if register.lstrip().startswith("["):
        return [
            _HamiCard(
                str(card["type"]),
                int(card.get("count", 0)),
                whole_number(card.get("devmem")),
                card.get("health") is True,
            )
            for card in json.loads(register)
        ]
    records = (record.split(",") for record in register.split(":") if record)
    return [_HamiCard(r[4], int(r[1]), whole_number(r[2]), r[6] == "true") for r in records]


def _parse_quantity(quantity: str) -> int | None:
    """Parses a Kubernetes quantity. Even a count may have a suffix: 1000 is written as "1k"."""
    if found := re.fullmatch(r"(\d{1,18})([kKMGTP]?)(i?)", quantity):
        return int(int(found[1]) * (1024 if found[3] else 1000) ** _POWERS[found[2]])
    return None


def _mib(quantity: str) -> int | None:
    amount = _parse_quantity(quantity)
    return None if amount is None else amount // 2**20
