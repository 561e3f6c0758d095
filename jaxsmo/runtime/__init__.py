"""Running work: threads, compiled programs, devices and progress."""
