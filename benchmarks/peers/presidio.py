import json
import sys
import time

from presidio_analyzer import predefined_recognizers as known

texts = json.load(sys.stdin)["texts"]
kinds = ["CreditCard", "Phone", "Email", "Iban", "UsSsn", "Ip"]
recognizers = [getattr(known, f"{kind}Recognizer")() for kind in kinds]


def analyze_text(text):
    return [
        recognizer.analyze(text, recognizer.supported_entities, None) for recognizer in recognizers
    ]


analyze_text(texts[0])
start_time = time.perf_counter()
for text in texts:
    analyze_text(text)
print(json.dumps({"speed": len(texts) / (time.perf_counter() - start_time)}))
