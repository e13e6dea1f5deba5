"""A stateless HTTP service that measures a language model and says how sure it is."""

__version__ = "0.2.0"
