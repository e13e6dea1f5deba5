models:
  agent:
    provider: http
    url: "${AGENT_URL}/run"
    body: {message: "{prompt}"}
    output: reply
    tool_calls: "steps[*].call"
    usage: {input_tokens: usage.in, output_tokens: usage.out, cost_usd: usage.cost}
    max_concurrency: 4
