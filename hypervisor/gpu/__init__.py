"""The ways a GPU reaches a domain: one module a mechanism, behind `driver.GpuDriver`."""
