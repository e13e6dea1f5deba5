import json
import sys

import pytrec_eval

work = json.load(sys.stdin)
cases, k = dict(enumerate(work["cases"])), work["k"]
relevant = {str(n): dict.fromkeys(case["reference_contexts"], 1) for n, case in cases.items()}
# Its reciprocal rank has no cut-off, so it is given the first k only.
ranked = {
    str(n): {passage: -rank for rank, passage in enumerate(case["contexts"][:k])}
    for n, case in cases.items()
}
measures = {f"recall.{k}", f"P.{k}", "recip_rank", f"ndcg_cut.{k}"}
print(json.dumps(pytrec_eval.RelevanceEvaluator(relevant, measures).evaluate(ranked)))
