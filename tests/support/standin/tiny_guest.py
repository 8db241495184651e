"""A stand-in for the tiny guest on the stand-in host, whose domains run no system at all.

It claims to have booted, and to see whatever its domain has attached. So a self-test against it
proves the stages that change a card, and nothing about a guest. The lab tests a real one.
"""

from dataclasses import replace

from hypervisor.virt import host as virt_host


class StandInGuests:
    """Gives every `LibvirtHost` of this process such guests. Its flags make them misbehave."""

    def __init__(self, rig, monkeypatch):
        self.boots = self.sees_devices = self.shuts_down = True
        guests = self

        class Host(virt_host.LibvirtHost):
            def create_desktop(self, spec):
                rig.libvirt.defineXML(
                    f"<domain type='test'><name>{spec.domain_name}</name><uuid>{spec.uuid}</uuid>"
                    "<memory>1024</memory><os><type>hvm</type></os><devices/></domain>"
                )

            def delete_desktop(self, spec):
                rig.domain(spec.uuid).undefine()

            def domain(self, uuid):
                return replace(super().domain(uuid), has_agent=guests.boots)

            def devices_in_guest(self, uuid):
                attached = self.domain(uuid).device_ids if guests.sees_devices else ()
                return dict.fromkeys(attached, "stand-in")

            def request_shutdown(self, uuid):
                if guests.shuts_down:
                    self.force_off(uuid)

        monkeypatch.setattr(virt_host, "LibvirtHost", Host)
