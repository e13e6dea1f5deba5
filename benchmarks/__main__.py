"""Run benchmarks against their peers: python -m benchmarks [NAME ...]

Peers are installed first, in separate environments. Some send telemetry, so all measurements run in
a network namespace with only loopback. This requires Linux, `unshare` and `ip`.
"""

import subprocess
import sys

from benchmarks.harness import install_peer

# Each benchmark, with the peers that it needs.
BENCHMARKS = {
    "trivia": ["lm-eval"],
    "judges": ["ragas", "deepeval"],
    "scorers": ["trec_eval"],
    "scoring": ["nlpaug"],
    "embedding": ["fastembed"],
    "signals": ["presidio"],
    "groundedness": ["transformers"],
    "signal_agreement": [],
    "local_model": [],
    "alignment": [],
    "startup": [],
    "study": [],
    "robustness": [],
    "routes": [],
    "page": [],
    "paraphrases": [],
    "coverage": [],
    "gate": [],
    "guards": [],
    "slices": [],
    "pairing": [],
    "unit_order": [],
    "healthy": [],
    "figures": [],
    "experiment": [],
    "capacity": [],
    "drift": [],
    "canary": [],
    "observations": [],
    "instrumented": ["openllmetry", "openinference", "otel-official"],
    "fuzz_otlp": [],
    "hung_judge": [],
    "jobs": [],
    "promptfoo_import": ["promptfoo"],
}
# The built-in models that must be fetched while there is still a network.
MODELS = {
    "groundedness": ["entailment", "toxicity"],
    "signal_agreement": ["entailment"],
    "local_model": ["local"],
    "paraphrases": ["entailment"],
    "robustness": ["embedder", "entailment"],
}
NETWORK_NAMESPACE_COMMAND = [
    "unshare",
    "--net",
    "--map-root-user",
    "sh",
    "-c",
    'ip link set lo up && exec "$@"',
    "-",
]


def main(names):
    if unknown := set(names) - BENCHMARKS.keys():
        sys.exit(f"No benchmark {', '.join(unknown)}. Choose from: {', '.join(BENCHMARKS)}.")
    for name in names:
        for peer in BENCHMARKS[name]:
            install_peer(peer)
    if "embedding" in names:
        from benchmarks import embedding

        embedding.fetch_models()
    for model in {model for name in names for model in MODELS.get(name, ())}:
        subprocess.run([sys.executable, "-m", "driftgauge_client", "fetch", model], check=True)
    for name in names:
        print(f"\n== {name}", flush=True)
        subprocess.run(
            [*NETWORK_NAMESPACE_COMMAND, sys.executable, "-m", f"benchmarks.{name}"], check=True
        )


if __name__ == "__main__":
    main(sys.argv[1:] or list(BENCHMARKS))
