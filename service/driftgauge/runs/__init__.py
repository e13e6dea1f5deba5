"""The runner, which executes every kind of evaluation."""
