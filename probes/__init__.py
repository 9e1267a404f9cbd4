"""The BPF programs, their build and their loading. Internal."""
