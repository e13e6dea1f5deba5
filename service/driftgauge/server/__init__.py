"""The HTTP service: its routes, commands and configuration."""
