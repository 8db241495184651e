"""A booking made through the site, on a real kernel's mediated device."""

from tests.support.sites import campus, eventually

MDEVS = "ls /sys/bus/mdev/devices"


def test_a_booking_creates_holds_and_removes_a_real_mdev(live, lab):
    node = {"name": "node-1", "uri": lab.uri, "profiles": ["mdpy-vga"]}
    live.apply(campus(profile="mdpy-vga", people=1, nodes=[node], host_reserve_mib=256))
    live.serve()
    booking = live.book(1, "10:00", "11:00")
    eventually(lambda: live.desktop(1)["state"] == "stopped", 180)
    assert lab.run(MDEVS).split() == []

    live.set_clock("10:00")
    eventually(lambda: live.desktop(1)["state"] == "running", 180)

    desktop = live.desktop(1)
    (gpu,) = desktop["gpus"]
    assert (lab.run(MDEVS).split(), gpu["simulated"]) == ([gpu["id"]], False)
    group = lab.run(f"readlink /sys/bus/mdev/devices/{gpu['id']}/iommu_group").split("/")[-1]
    qemu_files = lab.run(f"ls -l /proc/$(cat /run/libvirt/qemu/{live.domain(1).name}.pid)/fd")
    assert f"/dev/vfio/{group.strip()}" in qemu_files

    live.set_clock("10:59:45")
    eventually(lambda: live.desktop(1)["progress"] or live.state(booking) == "finished", 120)
    live.advance(120)
    eventually(lambda: live.state(booking) == "finished", 180)

    assert lab.run(MDEVS).split() == []
    assert lab.run(f"virsh domstate {desktop['uuid']}").strip() == "shut off"
    assert "hostdev" not in lab.run(f"virsh dumpxml {desktop['uuid']}")
