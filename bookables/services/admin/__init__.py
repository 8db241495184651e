"""Work across all subjects: the site file, settings, backups, doctor and the demo."""
