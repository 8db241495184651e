"""A stand-in for a host with NVIDIA cards: sysfs, nvidia-smi, sriov-manage, NVML and systemd.

It follows NVIDIA's published formats and driver source. Only its answers for the ordinary driver
have been compared with a real card, an H200. The real helper and drivers run against it. Its
domains are those of libvirt's test driver.
"""
