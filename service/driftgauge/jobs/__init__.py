"""Distributed evaluations. A job's state is in Redis, and any worker can continue it.

A job runs in rounds. One step plans a round, and one step for each shard measures it. Dramatiq
delivers the steps, redelivers those of a dead worker, and provides the barrier that ends a round.

Only `redis_url` may be imported without the `jobs` extra.
"""
