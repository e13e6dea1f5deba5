"""Models that run in this process, and need no API key."""

import os

# huggingface_hub sends telemetry by default, and reads this variable on import.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
