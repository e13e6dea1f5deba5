# Where the models and applications are. A suite only names them.
models:
  # Your own application goes here.
  my-app:
    provider: http
    url: http://127.0.0.1:8000/ask
    body: {question: "{prompt}"}    # the JSON that it is sent; {prompt} is the case's input
    output: answer                  # the path to the text in the JSON that it replies with
    # headers: {Authorization: "Bearer ${MY_APP_KEY}"}

  # A model on any server that speaks OpenAI's API:
  # my-model:
  #   provider: openai
  #   model: the-name-that-the-server-knows
  #   base_url: http://127.0.0.1:11434/v1
