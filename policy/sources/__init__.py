"""Where rules come from: policy files, presets and the host's policy. Internal."""

import os

PRESET_FOLDER = os.path.join(os.path.dirname(__file__), "presets")

PROJECT_FILE = ".fumehood.toml"
# In the folder of a user's saved settings.
USER_FILE, TRUSTED, OTHER_FOLDERS = "policy.toml", "trusted", "other-folders"
