"""Where rules come from: policy files, presets and the host's policy. Internal."""
