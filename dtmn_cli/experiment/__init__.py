"""Settings, stage directories, jobs and devices."""
