"""From the kernel's events to the effect log, and from the log to receipts and metrics. Internal."""
