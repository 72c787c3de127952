"""What runs in a task: source readers, the kernel compiler, devices and the result writer."""
