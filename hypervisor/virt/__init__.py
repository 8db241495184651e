"""Real hosts, through libvirt."""
