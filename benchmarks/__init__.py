import os

# Before any import: these libraries would otherwise make external requests.
os.environ.update(NO_GCE_CHECK="true", ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")
