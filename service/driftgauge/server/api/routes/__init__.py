"""The routes. Importing this package imports each submodule, which registers its routes."""

import importlib
import pkgutil

from driftgauge.server.api.routing import ROUTES

for module in pkgutil.iter_modules(__path__, f"{__name__}."):
    importlib.import_module(module.name)

__all__ = ["ROUTES"]
