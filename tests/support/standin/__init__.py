"""A stand-in for a host with NVIDIA cards: sysfs, nvidia-smi, sriov-manage and NVML.

It follows NVIDIA's published formats and rules, and has never been compared with a real card.
The real helper and drivers run against it. Its domains are those of libvirt's test driver.
"""
