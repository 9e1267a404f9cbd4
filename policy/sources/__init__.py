"""Where rules come from: policy files, presets and the host's policy. Internal."""

import os

PRESET_FOLDER = os.path.join(os.path.dirname(__file__), "presets")
