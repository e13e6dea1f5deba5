models:
  bot:
    provider: http
    url: "${BOT_URL}/chat"
    body: {message: "{prompt}", session: "{session_id}"}
    stream: {delta: token}
    max_concurrency: 4
