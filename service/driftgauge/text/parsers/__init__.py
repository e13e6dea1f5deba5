"""Parsers that extract an answer or verdict from a reply. Ambiguous replies give None."""
