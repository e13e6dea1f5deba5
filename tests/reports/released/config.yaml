models:
  quiz:
    provider: openai
    model: quiz
    base_url: http://127.0.0.1:28417/v1
    max_concurrency: 1
  first:
    provider: openai
    model: first
    base_url: http://127.0.0.1:28417/v1
    max_concurrency: 1
  rules:
    provider: openai
    model: rules
    base_url: http://127.0.0.1:28417/v1
    max_concurrency: 1
  brief:
    provider: openai
    model: brief
    base_url: http://127.0.0.1:28417/v1
    max_concurrency: 1
  sentiment:
    provider: openai
    model: sentiment
    base_url: http://127.0.0.1:28417/v1
    max_concurrency: 1
  atlas:
    provider: openai
    model: atlas
    base_url: http://127.0.0.1:28417/v1
    max_concurrency: 1
    price:
      input: 1
      output: 2
  judge:
    provider: openai
    model: judge
    base_url: http://127.0.0.1:28417/v1
    max_concurrency: 1
  app:
    provider: http
    url: http://127.0.0.1:28417/ask
    body:
      question: '{prompt}'
    output: answer
    contexts: sources
    version: build
    max_concurrency: 1
embedders:
  words:
    provider: openai
    model: words
    base_url: http://127.0.0.1:28417/v1
