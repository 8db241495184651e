"""The GPU drivers, which create and remove devices. Each implements `driver.GpuDriver`."""
