"""An application without telemetry code. It sends each line of stdin as a prompt."""

import sys

from openai import OpenAI

client = OpenAI()
for line in sys.stdin:
    client.chat.completions.create(model="m", messages=[{"role": "user", "content": line.strip()}])
