"""A minimal `ioo` route on Flask and marshmallow."""

from flask import Flask, request
from marshmallow import Schema, fields
from rapidfuzz.distance import LCSseq

Pair = Schema.from_dict({"reference": fields.String(), "candidate": fields.String()})
body = Schema.from_dict(
    {"pairs": fields.List(fields.Nested(Pair)), "metrics": fields.List(fields.String())}
)()
app = Flask(__name__)


@app.post("/v1/similarity")
def compute_similarity():
    pairs = [(p["reference"], p["candidate"]) for p in body.load(request.get_json())["pairs"]]
    return {"results": [{"ioo": LCSseq.similarity(a, b) / len(a)} for a, b in pairs]}
