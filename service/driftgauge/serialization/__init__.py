"""Conversion between JSON and dataclasses, with validation by marshmallow."""
