"""Routes that compare and perturb texts."""

from driftgauge.scorers.similarity_batch import (
    SimilarityReply,
    SimilarityRequest,
    record_scores_and_build_reply,
    validate_and_score_overlaps,
)
from driftgauge.scorers.text_pairs import score_cosines
from driftgauge.serialization.records import get_schema
from driftgauge.serialization.schema import Json
from driftgauge.server.api.connection import iter_while_connected
from driftgauge.server.api.routing import post
from driftgauge.server.api.service import Service
from driftgauge.text.perturb.batch import PerturbReply, PerturbRequest, generate_variant_results

SIMILARITY_EXAMPLE = {
    "pairs": [{"reference": "The film was good.", "candidate": "The movie was great."}]
}


@post(
    "/v1/similarity",
    get_schema(SimilarityRequest),
    SimilarityReply,
    example=SIMILARITY_EXAMPLE,
    operation_id="similarity",
)
def measure_similarity(service: Service, body: SimilarityRequest) -> Json:
    """Measure how close texts are to their references, in wording and in meaning."""
    items = validate_and_score_overlaps(body, service.catalog, iter_while_connected)
    if "cosine" in body.metrics:
        session = service.create_session()
        service.run_coroutine_while_connected(
            score_cosines(body.pairs, items, session, body.embedder)
        )
    return record_scores_and_build_reply(body, items, iter_while_connected)


@post(
    "/v1/perturb",
    get_schema(PerturbRequest),
    PerturbReply,
    example={"texts": ["The movie was very big."]},
    operation_id="perturb",
)
def perturb_texts(service: Service, body: PerturbRequest) -> Json:
    """Generate variants of texts, each with one small edit such as a typo or a synonym."""
    results = generate_variant_results(body, service.catalog.glove_path)
    return {"results": list(iter_while_connected(results))}
