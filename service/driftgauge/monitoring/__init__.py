"""Production monitoring: monitors, OTLP ingestion, canaries, probes and drift detection."""
