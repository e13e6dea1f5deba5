"""Instruction-load (IEC) exercises: generation, word alignment and scoring."""
