"""Detectors that need only the output text: language, refusal, repetition and truncation."""
