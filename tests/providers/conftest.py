from tests.models.conftest import fast_retries_and_vertex_token

__all__ = ["fast_retries_and_vertex_token"]
