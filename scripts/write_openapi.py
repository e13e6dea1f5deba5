"""Print the OpenAPI document: python scripts/write_openapi.py > openapi.yaml"""

from driftgauge.server.api.openapi import build_openapi_yaml
from driftgauge.server.api.routes import ROUTES

print(build_openapi_yaml(ROUTES), end="")
