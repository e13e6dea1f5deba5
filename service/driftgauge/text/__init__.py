"""Pure text functions. Nothing in this package calls a model.

- `parsers`: extract a choice, label, number, rating or verdict from a model's reply.
- `signals`: detect an output's language, refusals, repetition and truncation.
- `privacy`: find and mask personal data and credentials.
- `grounding`: extract claims and match their words against retrieved contexts.
- `perturb`: generate variants of an input for robustness tests.
- `iec`, `ifeval`: generate and check instruction-following exercises.
- `template`, `segmentation`, `overlap`, `retrieval`, `formatting`: shared utilities.
"""
