"""The hint at a smaller profile, from what a stand-in host's NVML says of each guest."""

from contextlib import closing
from dataclasses import replace

from bookables.services.desktops import adoption
from bookables.services.hardware import catalog
from bookables.services.monitoring import gpu_usage
from bookables.services.people import users
from tests.support.sites import campus
from tests.support.standin.cards import L40S, Card
from tests.support.standin.host import StandInHost

PROFILE = "L40S-24Q"


def test_a_desktop_that_leaves_most_of_its_vram_unused_is_shown_a_smaller_profile(site):
    # libvirt's test driver has 3 GiB, and a node must have room for its card's memory.
    with closing(StandInHost(Card(replace(L40S, vram_mib=512)))) as rig:
        domains = [rig.define(), rig.define()]
        site.apply(campus(people=2, nodes=[rig.node(PROFILE)], desktops=[], host_reserve_mib=0))
        for number, uuid in enumerate(domains, 1):
            with site.app.app_context():
                root, owner = users.get_user("root"), users.get_user(f"u{number}")
                adoption.adopt(root, uuid, f"d{number}", owner, catalog.find_resource(PROFILE))
            site.api(f"u{number}", "POST", f"/desktops/d{number}/start", minutes=60)
        site.work()
        pages = site.pages("root")

        def page_after(readings, used_mib):
            rig.host_os.nvml().guests = list(zip(domains, used_mib, strict=True))
            for _ in range(readings):
                site.advance(31)
                site.work()
            return " ".join(pages.get("/admin/monitoring").text.split())

        assert "would do" not in page_after(1, [2048, 20_000])
        page = page_after(gpu_usage.LEAST_READINGS - 1, [1024, 20_000])
        assert page.count("would do") == 1
        assert "d1</a> has used at most 2 GiB of the 24 GiB in L40S-24Q. L40S-4Q would do." in page
        # Twice this peak fits in no smaller profile.
        assert "would do" not in page_after(1, [2049, 20_000])
