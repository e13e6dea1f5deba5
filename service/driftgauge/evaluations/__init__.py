"""The kinds of evaluation, one package each, and the code that they share.

To add a kind, subclass `base.Evaluation`, describe it with a `kind.EvaluationKind`, and register
that in `registry`.
"""
