info:
  description: Evaluates language models, with confidence intervals. Bodies are strict JSON, unknown fields
    are rejected, and offsets count Unicode code points.
  title: driftgauge
  version: 0.2.0
paths:
  /v1/evaluations/cases:
    post:
      operationId: evaluate_cases
      tags:
      - Evaluations
      summary: Score outputs with checks, references and judges.
      description: 'Each case supplies its `output`, or `model` generates it. The report has a metric
        for each

        scorer''s name, each item''s `evidence`, a `review` list of the least certain verdicts and, if

        cases have a `human` rating, the `agreement` with those ratings.'
      security:
      - key: []
      - {}
      parameters:
      - name: Prefer
        in: header
        description: '`respond-async` asks for a job. Ignored without Redis, and in a dry run.'
        schema:
          type: string
      - name: Idempotency-Key
        in: header
        description: The same key and request give the same job. Another request gets 422.
        schema:
          type: string
      responses:
        '200':
          description: 'A report, or the estimate of a `dry_run`. With `Accept: application/x-ndjson`,
            JSON lines whose `event` is `start` (with the `report`''s header), `item` or `progress`, and
            last `report` or `error`.'
          content:
            application/json:
              schema:
                anyOf:
                - $ref: '#/components/schemas/Report'
                - $ref: '#/components/schemas/DryRun'
              example:
                kind: cases
                format: 1
                seed: 0
                signature: 1fc3ddc5875152d4
                test:
                  seed: ac00623085bf099c
                  cases: 9b46d51d9f056c95
                  scorers: 996294742fb95622
                metric_signatures:
                  contains: c4887b88024de6ca
                  brief: a05a090447a775ac
                subject:
                  model: null
                  version: null
                  signature: b3e3081af9abc0d7
                  parts:
                    system: adf6743bc05422cf
                    params: 96c62886d0037405
                    template: 5e9b7b6ad5244159
                    outputs: 467b198f512871b4
                    contexts: 96c62886d0037405
                    groups: 96c62886d0037405
                prepared: {}
                status: complete
                metrics:
                  contains:
                    value: 0.5
                    low: 0.012579117093425074
                    high: 0.9874208829065749
                    n: 2
                    units: 2
                    unscored: 0
                    better: higher
                    scale:
                    - 0
                    - 1
                    about: The output holds the reference.
                  brief:
                    value: 1.0
                    low: 0.158113883008419
                    high: 1.0
                    n: 2
                    units: 2
                    unscored: 0
                    better: higher
                    scale:
                    - 0
                    - 1
                    about: The output has at most 80 characters.
                breakdowns: {}
                counts:
                  planned: 2
                  scored: 2
                  unscored: {}
                  skipped: 0
                  resumed: 0
                usage:
                  calls: 0
                  input_tokens: 0
                  output_tokens: 0
                  cost_usd: 0.0
                  seconds: 0.009
                notes: []
                items:
                - id: 8a8ccfae8841d951
                  unit: f4125cf7c720aec9
                  scores:
                    contains: 1.0
                    brief: 1.0
                  unscored: {}
                  evidence:
                    brief:
                      characters: 11
                  fingerprint: 8a8ccfae8841d951
                  input: Capital of Peru?
                  reference: Lima
                  output: It is Lima.
                - id: a7d60fa4f15924f6
                  unit: 79576ee695b44278
                  scores:
                    contains: 0.0
                    brief: 1.0
                  unscored: {}
                  evidence:
                    brief:
                      characters: 13
                  fingerprint: a7d60fa4f15924f6
                  input: Capital of Norway?
                  reference: Oslo
                  output: It is Bergen.
            application/x-ndjson:
              schema:
                type: string
        '202':
          description: 'The job, if `Prefer: respond-async` was applied.'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
          headers:
            Location:
              description: The job's path.
              schema:
                type: string
        default:
          description: The error and its remedy.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/ProblemDetails'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/CasesRun'
            example:
              cases:
              - input: Capital of Peru?
                output: It is Lima.
                reference: Lima
              - input: Capital of Norway?
                output: It is Bergen.
                reference: Oslo
              scorers:
              - type: contains
              - type: length
                name: brief
                max: 80
  /v1/evaluations/experiment:
    post:
      operationId: evaluate_experiment
      tags:
      - Evaluations
      summary: Find the best of several models and prompts.
      description: 'Each combination of a model and a template is a candidate, and all candidates answer
        the same

        cases. The report ranks the `candidates`, names the `best`, and recommends one in its

        `conclusion`. With `stop_early`, a candidate is eliminated as soon as it is significantly worse

        than another. The report''s `metrics` are the top-ranked candidate''s. For a gate or a baseline,

        that candidate answers every case again, since the scores that selected it overstate it.'
      security:
      - key: []
      - {}
      parameters:
      - name: Prefer
        in: header
        description: '`respond-async` asks for a job. Ignored without Redis, and in a dry run.'
        schema:
          type: string
      - name: Idempotency-Key
        in: header
        description: The same key and request give the same job. Another request gets 422.
        schema:
          type: string
      responses:
        '200':
          description: 'A report, or the estimate of a `dry_run`. With `Accept: application/x-ndjson`,
            JSON lines whose `event` is `start` (with the `report`''s header), `item` or `progress`, and
            last `report` or `error`.'
          content:
            application/json:
              schema:
                anyOf:
                - $ref: '#/components/schemas/Report'
                - $ref: '#/components/schemas/DryRun'
              example:
                metric: contains
                conclusion: local/bare leads on contains, at 1.000, but local/brief cannot be told from
                  it. The cheapest of these is local/bare, at $0 for 1,000 cases.
                best:
                - local/bare
                - local/brief
                cheapest: local/bare
                candidates:
                - name: local/bare
                  model: local
                  version: HuggingFaceTB/SmolLM2-360M-Instruct
                  metrics:
                    contains:
                      value: 1.0
                      low: 0.158113883008419
                      high: 1.0
                      n: 2
                      units: 2
                      unscored: 0
                      better: higher
                      scale:
                      - 0
                      - 1
                      about: The output holds the reference.
                    seconds:
                      value: 1.1261445
                      low: 1.1252995373850434
                      high: 1.1269894626149568
                      n: 2
                      units: 2
                      approximate: true
                      unscored: 0
                      better: lower
                      scale: null
                      about: How long the model took to answer an item, without waits in the service's
                        queue.
                    output_tokens:
                      value: 8.0
                      low: 8.0
                      high: 8.0
                      n: 2
                      units: 2
                      approximate: true
                      unscored: 0
                      better: lower
                      scale: null
                      about: The tokens that the model wrote for an item, thinking included.
                    cost_usd:
                      value: 0.0
                      low: 0.0
                      high: 0.0
                      n: 2
                      units: 2
                      approximate: true
                      unscored: 0
                      better: lower
                      scale: null
                      about: What the model's answer to an item cost, in US dollars. Judges are not counted.
                    seconds_p95:
                      value: 1.126211
                      low: 1.126078
                      high: null
                      n: 2
                      units: 2
                      unscored: 0
                      better: lower
                      scale: null
                      about: The time within which the model answered 95% of the items.
                      formula:
                        kind: p95
                        of: seconds
                  versus_best: null
                  dropped_after: null
                - name: local/brief
                  model: local
                  version: HuggingFaceTB/SmolLM2-360M-Instruct
                  template: Answer in one word. {input}
                  metrics:
                    contains:
                      value: 0.5
                      low: 0.012579117093425074
                      high: 0.9874208829065749
                      n: 2
                      units: 2
                      unscored: 0
                      better: higher
                      scale:
                      - 0
                      - 1
                      about: The output holds the reference.
                    seconds:
                      value: 0.6329315
                      low: 0
                      high: 2.5386271456385865
                      n: 2
                      units: 2
                      approximate: true
                      unscored: 0
                      better: lower
                      scale: null
                      about: How long the model took to answer an item, without waits in the service's
                        queue.
                    output_tokens:
                      value: 3.5
                      low: 0
                      high: 22.559307104262057
                      n: 2
                      units: 2
                      approximate: true
                      unscored: 0
                      better: lower
                      scale: null
                      about: The tokens that the model wrote for an item, thinking included.
                    cost_usd:
                      value: 0.0
                      low: 0.0
                      high: 0.0
                      n: 2
                      units: 2
                      approximate: true
                      unscored: 0
                      better: lower
                      scale: null
                      about: What the model's answer to an item cost, in US dollars. Judges are not counted.
                    seconds_p95:
                      value: 0.782913
                      low: 0.48295
                      high: null
                      n: 2
                      units: 2
                      unscored: 0
                      better: lower
                      scale: null
                      about: The time within which the model answered 95% of the items.
                      formula:
                        kind: p95
                        of: seconds
                  versus_best:
                    value: -0.5
                    low: -0.9874208829065749
                    high: 0.7628291754873715
                    n: 2
                    units: 2
                    baseline: 1.0
                    candidate: 0.5
                    p_value: 1
                    better: higher
                    change: none
                  dropped_after: null
                kind: experiment
                format: 1
                seed: 0
                signature: 7c85db6bdce13b3d
                test:
                  seed: ac00623085bf099c
                  cases: aa52b6925cc02423
                  scorers: 2dbf79f6f98765e7
                metric_signatures:
                  contains: c4887b88024de6ca
                subject:
                  model: null
                  version: null
                  signature: 3161311f97f9242e
                  parts:
                    system: adf6743bc05422cf
                    params: 07cff9ee276032e7
                    template: 59065a93e5799d38
                    outputs: 96c62886d0037405
                    contexts: 96c62886d0037405
                    groups: 96c62886d0037405
                    models: 63f2ce19f27ebcc5
                prepared: {}
                status: complete
                metrics:
                  contains:
                    value: 1.0
                    low: 0.158113883008419
                    high: 1.0
                    n: 2
                    units: 2
                    unscored: 0
                    better: higher
                    scale:
                    - 0
                    - 1
                    about: The output holds the reference.
                  seconds:
                    value: 1.1261445
                    low: 1.1252995373850434
                    high: 1.1269894626149568
                    n: 2
                    units: 2
                    approximate: true
                    unscored: 0
                    better: lower
                    scale: null
                    about: How long the model took to answer an item, without waits in the service's queue.
                  output_tokens:
                    value: 8.0
                    low: 8.0
                    high: 8.0
                    n: 2
                    units: 2
                    approximate: true
                    unscored: 0
                    better: lower
                    scale: null
                    about: The tokens that the model wrote for an item, thinking included.
                  cost_usd:
                    value: 0.0
                    low: 0.0
                    high: 0.0
                    n: 2
                    units: 2
                    approximate: true
                    unscored: 0
                    better: lower
                    scale: null
                    about: What the model's answer to an item cost, in US dollars. Judges are not counted.
                  seconds_p95:
                    value: 1.126211
                    low: 1.126078
                    high: null
                    n: 2
                    units: 2
                    unscored: 0
                    better: lower
                    scale: null
                    about: The time within which the model answered 95% of the items.
                    formula:
                      kind: p95
                      of: seconds
                breakdowns: {}
                counts:
                  planned: 4
                  scored: 4
                  unscored: {}
                  skipped: 0
                  resumed: 0
                usage:
                  calls: 4
                  input_tokens: 158
                  output_tokens: 23
                  cost_usd: 0.0
                  seconds: 1.993
                notes: []
                items:
                - id: local/bare/2a0ee6567f7f8903
                  unit: 53166911921aed13
                  scores:
                    seconds: 1.126078
                    output_tokens: 8.0
                    cost_usd: 0.0
                    contains: 1.0
                  unscored: {}
                  fingerprint: 2a0ee6567f7f8903
                  input: What is the capital of France?
                  reference: Paris
                  output: The capital of France is Paris.
                  candidate: local/bare
                  case: 2a0ee6567f7f8903
                  versions:
                  - HuggingFaceTB/SmolLM2-360M-Instruct
                - id: local/brief/2a0ee6567f7f8903
                  unit: 53166911921aed13
                  scores:
                    seconds: 0.48295
                    output_tokens: 2.0
                    cost_usd: 0.0
                    contains: 1.0
                  unscored: {}
                  fingerprint: 2a0ee6567f7f8903
                  input: What is the capital of France?
                  reference: Paris
                  output: Paris
                  candidate: local/brief
                  case: 2a0ee6567f7f8903
                  versions:
                  - HuggingFaceTB/SmolLM2-360M-Instruct
            application/x-ndjson:
              schema:
                type: string
        '202':
          description: 'The job, if `Prefer: respond-async` was applied.'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
          headers:
            Location:
              description: The job's path.
              schema:
                type: string
        default:
          description: The error and its remedy.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/ProblemDetails'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/ExperimentRun'
            example:
              models:
              - local
              templates:
                bare: '{input}'
                brief: Answer in one word. {input}
              cases:
              - input: What is the capital of France?
                reference: Paris
              - input: What is the capital of Italy?
                reference: Rome
              scorers:
              - type: contains
              params:
                max_tokens: 20
  /v1/evaluations/iec:
    post:
      operationId: evaluate_iec
      tags:
      - Evaluations
      summary: Measure how well a model applies many replacement rules to a text.
      description: 'Reports `p_sync`, `rule_accuracy`, `misfire_rate` and `p_correct`, by point and as
        `curves`

        against five loads. With `lookup`, it also reports `lookup_accuracy`.'
      security:
      - key: []
      - {}
      parameters:
      - name: Prefer
        in: header
        description: '`respond-async` asks for a job. Ignored without Redis, and in a dry run.'
        schema:
          type: string
      - name: Idempotency-Key
        in: header
        description: The same key and request give the same job. Another request gets 422.
        schema:
          type: string
      responses:
        '200':
          description: 'A report, or the estimate of a `dry_run`. With `Accept: application/x-ndjson`,
            JSON lines whose `event` is `start` (with the `report`''s header), `item` or `progress`, and
            last `report` or `error`.'
          content:
            application/json:
              schema:
                anyOf:
                - $ref: '#/components/schemas/Report'
                - $ref: '#/components/schemas/DryRun'
              example:
                words:
                  matched: 20
                  deleted: 0
                  inserted: 4
                  replaced: 0
                  unreplaced: 4
                  wrong_rule: 0
                  other_word: 0
                  source_lost: 0
                  kept: 16
                  misfired: 0
                  changed: 0
                  background_lost: 0
                curves:
                  rules:
                    p_sync:
                      bins:
                      - from: 1.0
                        value: 1.0
                        low: 0.158113883008419
                        high: 1.0
                        n: 2
                        units: 2
                        below: 2.0
                        load: 1.0
                        trials: 20
                      law: null
                    rule_accuracy:
                      bins:
                      - from: 1.0
                        value: 0.0
                        low: 0.0
                        high: 0.841886116991581
                        n: 2
                        units: 2
                        below: 2.0
                        load: 1.0
                        trials: 4
                      law: null
                    misfire_rate:
                      bins:
                      - from: 1.0
                        value: 0.0
                        low: 0.0
                        high: 0.841886116991581
                        n: 2
                        units: 2
                        below: 2.0
                        load: 1.0
                        trials: 16
                      law: null
                    p_correct:
                      bins:
                      - from: 1.0
                        value: 0.8
                        low: 0.12649110640673522
                        high: 0.9683772233983162
                        n: 2
                        units: 2
                        below: 2.0
                        load: 1.0
                        trials: 20
                      law: null
                  length:
                    p_sync:
                      bins:
                      - from: 8.0
                        value: 1.0
                        low: 0.158113883008419
                        high: 1.0
                        n: 2
                        units: 2
                        below: 16.0
                        load: 10.000000000000002
                        trials: 20
                      law: null
                    rule_accuracy:
                      bins:
                      - from: 8.0
                        value: 0.0
                        low: 0.0
                        high: 0.841886116991581
                        n: 2
                        units: 2
                        below: 16.0
                        load: 9.999999999999998
                        trials: 4
                      law: null
                    misfire_rate:
                      bins:
                      - from: 8.0
                        value: 0.0
                        low: 0.0
                        high: 0.841886116991581
                        n: 2
                        units: 2
                        below: 16.0
                        load: 9.999999999999998
                        trials: 16
                      law: null
                    p_correct:
                      bins:
                      - from: 8.0
                        value: 0.8
                        low: 0.12649110640673522
                        high: 0.9683772233983162
                        n: 2
                        units: 2
                        below: 16.0
                        load: 10.000000000000002
                        trials: 20
                      law: null
                  density:
                    p_sync:
                      bins:
                      - from: 0.125
                        value: 1.0
                        low: 0.158113883008419
                        high: 1.0
                        n: 2
                        units: 2
                        below: 0.25
                        load: 0.2
                        trials: 20
                      law: null
                    rule_accuracy:
                      bins:
                      - from: 0.125
                        value: 0.0
                        low: 0.0
                        high: 0.841886116991581
                        n: 2
                        units: 2
                        below: 0.25
                        load: 0.2
                        trials: 4
                      law: null
                    misfire_rate:
                      bins:
                      - from: 0.125
                        value: 0.0
                        low: 0.0
                        high: 0.841886116991581
                        n: 2
                        units: 2
                        below: 0.25
                        load: 0.2
                        trials: 16
                      law: null
                    p_correct:
                      bins:
                      - from: 0.125
                        value: 0.8
                        low: 0.12649110640673522
                        high: 0.9683772233983162
                        n: 2
                        units: 2
                        below: 0.25
                        load: 0.2
                        trials: 20
                      law: null
                  position:
                    p_sync:
                      bins:
                      - from: 1.0
                        value: 1.0
                        low: 0.158113883008419
                        high: 1.0
                        n: 2
                        units: 2
                        below: 2.0
                        load: 1.0
                        trials: 2
                      - from: 2.0
                        value: 1.0
                        low: 0.158113883008419
                        high: 1.0
                        n: 2
                        units: 2
                        below: 4.0
                        load: 2.4494897427831788
                        trials: 4
                      law: null
                    rule_accuracy:
                      bins:
                      - from: 2.0
                        value: 0.0
                        low: 0.0
                        high: 0.975
                        n: 1
                        units: 1
                        below: 4.0
                        load: 2.4494897427831788
                        trials: 1
                      - from: 4.0
                        value: 0.0
                        low: 0.0
                        high: 0.975
                        n: 1
                        units: 1
                        below: 8.0
                        load: 5.383563270955296
                        trials: 1
                      law: null
                    misfire_rate:
                      bins:
                      - from: 1.0
                        value: 0.0
                        low: 0.0
                        high: 0.841886116991581
                        n: 2
                        units: 2
                        below: 2.0
                        load: 1.0
                        trials: 2
                      - from: 2.0
                        value: 0.0
                        low: 0.0
                        high: 0.8711849307029592
                        n: 2
                        units: 2
                        below: 4.0
                        load: 2.4494897427831788
                        trials: 3
                      law: null
                    p_correct:
                      bins:
                      - from: 1.0
                        value: 1.0
                        low: 0.158113883008419
                        high: 1.0
                        n: 2
                        units: 2
                        below: 2.0
                        load: 1.0
                        trials: 2
                      - from: 2.0
                        value: 0.75
                        low: 0.11858541225631425
                        high: 0.9937104414532875
                        n: 2
                        units: 2
                        below: 4.0
                        load: 2.4494897427831788
                        trials: 4
                      law:
                        intercept: 2.618463523256034
                        slope: -0.5304703337702054
                        slope_low: null
                        slope_high: null
                        half_load: null
                        half_low: null
                        half_high: null
                        approximate: true
                  rule_position:
                    p_sync:
                      bins:
                      - from: 1
                        value: 1.0
                        low: 0.158113883008419
                        high: 1.0
                        n: 2
                        units: 2
                        below: 2
                        load: 1.0
                        trials: 4
                      law: null
                    rule_accuracy:
                      bins:
                      - from: 1
                        value: 0.0
                        low: 0.0
                        high: 0.841886116991581
                        n: 2
                        units: 2
                        below: 2
                        load: 1.0
                        trials: 4
                      law: null
                    p_correct:
                      bins:
                      - from: 1
                        value: 0.0
                        low: 0.0
                        high: 0.841886116991581
                        n: 2
                        units: 2
                        below: 2
                        load: 1.0
                        trials: 4
                      law: null
                kind: iec
                format: 1
                seed: 0
                signature: 57688f2bdecc43f5
                test:
                  seed: ac00623085bf099c
                  vocabulary: 4b57570be1580bc0
                  method: d904f97e24baef89
                  points: 8640cdc20f0a4294
                  lookup: 19b499775ccd33f9
                subject:
                  model: local
                  version: HuggingFaceTB/SmolLM2-360M-Instruct
                  template: 'Rewrite the text below. Each rule names a word and what it must become. Apply
                    every rule wherever its word occurs, and copy all other words as they are. Keep the
                    order of the words and the line breaks. Reply with the rewritten text and nothing
                    else.


                    Rules:

                    {rules}


                    Text:

                    {text}'
                  signature: bad4a51a80ca8e80
                  parts:
                    system: adf6743bc05422cf
                    params: 96c62886d0037405
                    template: bd0ec7ac19cc4d86
                    model: 8f61e577c47fa457
                prepared: {}
                status: complete
                metrics:
                  p_sync:
                    value: 1.0
                    low: 0.158113883008419
                    high: 1.0
                    n: 2
                    units: 2
                    unscored: 0
                    better: higher
                    scale:
                    - 0
                    - 1
                    about: The share of words at which the model kept its place in the text.
                  rule_accuracy:
                    value: 0.0
                    low: 0.0
                    high: 0.841886116991581
                    n: 2
                    units: 2
                    unscored: 0
                    better: higher
                    scale:
                    - 0
                    - 1
                    about: Where it kept its place, the share of replacements that it made.
                  misfire_rate:
                    value: 0.0
                    low: 0.0
                    high: 0.841886116991581
                    n: 2
                    units: 2
                    unscored: 0
                    better: lower
                    scale:
                    - 0
                    - 1
                    about: The share of words without a rule that it replaced anyway.
                  p_correct:
                    value: 0.8
                    low: 0.12649110640673522
                    high: 0.9683772233983162
                    n: 2
                    units: 2
                    unscored: 0
                    better: higher
                    scale:
                    - 0
                    - 1
                    about: The share of all words that came out right, in their place.
                  seconds:
                    value: 3.634114
                    low: 0
                    high: 11.622111025286214
                    n: 2
                    units: 2
                    approximate: true
                    unscored: 0
                    better: lower
                    scale: null
                    about: How long the model took to answer an item, without waits in the service's queue.
                  output_tokens:
                    value: 21.5
                    low: 0
                    high: 53.26551184043676
                    n: 2
                    units: 2
                    approximate: true
                    unscored: 0
                    better: lower
                    scale: null
                    about: The tokens that the model wrote for an item, thinking included.
                  cost_usd:
                    value: 0.0
                    low: 0.0
                    high: 0.0
                    n: 2
                    units: 2
                    approximate: true
                    unscored: 0
                    better: lower
                    scale: null
                    about: What the model's answer to an item cost, in US dollars. Judges are not counted.
                  seconds_p95:
                    value: 4.262783
                    low: 3.005445
                    high: null
                    n: 2
                    units: 2
                    unscored: 0
                    better: lower
                    scale: null
                    about: The time within which the model answered 95% of the items.
                    formula:
                      kind: p95
                      of: seconds
                breakdowns: {}
                counts:
                  planned: 2
                  scored: 2
                  unscored: {}
                  skipped: 0
                  resumed: 0
                usage:
                  calls: 2
                  input_tokens: 223
                  output_tokens: 43
                  cost_usd: 0.0
                  seconds: 7.341
                notes: []
                items:
                - id: D5-n2-m1#1
                  unit: D5-n2-m1#1
                  scores:
                    seconds: 4.262783
                    output_tokens: 24.0
                    cost_usd: 0.0
                    p_sync: 1.0
                    rule_accuracy: 0.0
                    misfire_rate: 0.0
                    p_correct: 0.8
                  unscored: {}
                  weights:
                    p_sync: 10
                    rule_accuracy: 2
                    misfire_rate: 8
                    p_correct: 10
                  D: 5
                  n: 2
                  m: 1
                  rules:
                  - - mum
                    - push
                  source_text: grind lam cite mum grind cite art mum art lam
                  answer: 'mum -> push


                    Text:

                    grind lam cite mum grind cite art mum art lam'
                  status: ok
                  point: D5-n2-m1
                  words:
                    matched: 10
                    deleted: 0
                    inserted: 4
                    replaced: 0
                    unreplaced: 2
                    wrong_rule: 0
                    other_word: 0
                    source_lost: 0
                    kept: 8
                    misfired: 0
                    changed: 0
                    background_lost: 0
                - id: D5-n2-m1#2
                  unit: D5-n2-m1#2
                  scores:
                    seconds: 3.005445
                    output_tokens: 19.0
                    cost_usd: 0.0
                    p_sync: 1.0
                    rule_accuracy: 0.0
                    misfire_rate: 0.0
                    p_correct: 0.8
                  unscored: {}
                  weights:
                    p_sync: 10
                    rule_accuracy: 2
                    misfire_rate: 8
                    p_correct: 10
                  D: 5
                  n: 2
                  m: 1
                  rules:
                  - - mate
                    - segue
                  source_text: dish fringe mate fair dish fair tan tan fringe mate
                  answer: 'Reply:


                    Text:

                    dish fringe mate fair dish fair tan tan fringe mate'
                  status: ok
                  point: D5-n2-m1
                  words:
                    matched: 10
                    deleted: 0
                    inserted: 0
                    replaced: 0
                    unreplaced: 2
                    wrong_rule: 0
                    other_word: 0
                    source_lost: 0
                    kept: 8
                    misfired: 0
                    changed: 0
                    background_lost: 0
            application/x-ndjson:
              schema:
                type: string
        '202':
          description: 'The job, if `Prefer: respond-async` was applied.'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
          headers:
            Location:
              description: The job's path.
              schema:
                type: string
        default:
          description: The error and its remedy.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/ProblemDetails'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/IecRun'
            example:
              model: local
              points:
              - distinct_words: 5
                repeats: 2
                rules: 1
              samples: 2
  /v1/evaluations/iec-capacity:
    post:
      operationId: evaluate_iec_capacity
      tags:
      - Evaluations
      summary: Search for the maximum instruction load that a model can handle.
      description: 'Reports `capacity_rules` (paths `stress` and `rules`) and `capacity_words` (`stress`
        and

        `length`). If the capacity is outside the measured loads, `value` is null and only a bound is

        reported.'
      security:
      - key: []
      - {}
      parameters:
      - name: Prefer
        in: header
        description: '`respond-async` asks for a job. Ignored without Redis, and in a dry run.'
        schema:
          type: string
      - name: Idempotency-Key
        in: header
        description: The same key and request give the same job. Another request gets 422.
        schema:
          type: string
      responses:
        '200':
          description: 'A report, or the estimate of a `dry_run`. With `Accept: application/x-ndjson`,
            JSON lines whose `event` is `start` (with the `report`''s header), `item` or `progress`, and
            last `report` or `error`.'
          content:
            application/json:
              schema:
                anyOf:
                - $ref: '#/components/schemas/Report'
                - $ref: '#/components/schemas/DryRun'
              example:
                capacity:
                  path: length
                  crossing: below
                  statement: below 20 words
                  errors:
                    lost_place:
                      value: 0.6
                      low: 0.19046854688516573
                      high: 0.9277436495320731
                      n: 7
                      units: 7
                    unreplaced:
                      value: 0.4
                      low: 0.07225635046792689
                      high: 0.8095314531148343
                      n: 7
                      units: 7
                    wrong_rule:
                      value: 0.0
                      low: 0.0
                      high: 0.44579504881325827
                      n: 7
                      units: 7
                    other_word:
                      value: 0.0
                      low: 0.0
                      high: 0.44579504881325827
                      n: 7
                      units: 7
                    misfire_rate:
                      value: 0.0
                      low: 0.0
                      high: 0.6410918372382137
                      n: 4
                      units: 4
                  loads:
                  - rules: 5
                    words: 20
                    tail_accuracy:
                      value: 0.0
                      low: 0.0
                      high: 0.44579504881325827
                      n: 7
                      units: 7
                kind: iec-capacity
                format: 1
                seed: 0
                signature: f9d91a786af0f1ac
                test:
                  seed: ac00623085bf099c
                  vocabulary: 4b57570be1580bc0
                  method: d904f97e24baef89
                  path: 9136204542f1593e
                subject:
                  model: local
                  version: HuggingFaceTB/SmolLM2-360M-Instruct
                  template: 'Rewrite the text below. Each rule names a word and what it must become. Apply
                    every rule wherever its word occurs, and copy all other words as they are. Keep the
                    order of the words and the line breaks. Reply with the rewritten text and nothing
                    else.


                    Rules:

                    {rules}


                    Text:

                    {text}'
                  signature: 211042fab1c0d339
                  parts:
                    system: adf6743bc05422cf
                    params: 96c62886d0037405
                    template: bd0ec7ac19cc4d86
                    search: 8d42f68aa8f8ec48
                    model: 8f61e577c47fa457
                prepared: {}
                status: complete
                metrics:
                  capacity_words:
                    statement: below 20 words
                    value: null
                    low: null
                    high: 20
                    n: 7
                    units: 7
                    approximate: true
                    unscored: 0
                    better: higher
                    scale: null
                    about: The length in words at which half of the replacements in a text's last tenth
                      are right.
                  seconds:
                    value: 8.595620833333333
                    low: 4.770429605028777
                    high: 12.42081206163789
                    n: 12
                    units: 12
                    approximate: true
                    unscored: 0
                    better: lower
                    scale: null
                    about: How long the model took to answer an item, without waits in the service's queue.
                  output_tokens:
                    value: 65.25
                    low: 35.550753160310606
                    high: 94.9492468396894
                    n: 12
                    units: 12
                    approximate: true
                    unscored: 0
                    better: lower
                    scale: null
                    about: The tokens that the model wrote for an item, thinking included.
                  cost_usd:
                    value: 0.0
                    low: 0.0
                    high: 0.0
                    n: 12
                    units: 12
                    approximate: true
                    unscored: 0
                    better: lower
                    scale: null
                    about: What the model's answer to an item cost, in US dollars. Judges are not counted.
                breakdowns: {}
                counts:
                  planned: 12
                  scored: 12
                  unscored: {}
                  skipped: 0
                  resumed: 0
                usage:
                  calls: 12
                  input_tokens: 1694
                  output_tokens: 783
                  cost_usd: 0.0
                  seconds: 86.123
                notes:
                - 'Capacity: below 20 words'
                - 'Replies that looped until cut off, and are scored as they stand: 5'
                items:
                - id: D10-n2-m5#1
                  unit: D10-n2-m5#1
                  scores:
                    seconds: 8.57899
                    output_tokens: 51.0
                    cost_usd: 0.0
                  unscored: {}
                  not_applicable:
                  - tail_accuracy
                  D: 10
                  n: 2
                  m: 5
                  rules:
                  - - ant
                    - don
                  - - love
                    - yield
                  source_text: 'tout haft time tout time foot tense haft ant cost

                    fen tense fen foot ant nod love love cost nod'
                  answer: 'ant -> don

                    love -> yield

                    tout -> breach

                    fen -> kid

                    tense -> chart


                    Text:

                    tout haft time tout time foot tense haft ant cost

                    fen tense fen foot ant nod love love cost nod'
                  status: ok
                  words:
                    matched: 20
                    deleted: 0
                    inserted: 16
                    replaced: 0
                    unreplaced: 10
                    wrong_rule: 0
                    other_word: 0
                    source_lost: 0
                    kept: 10
                    misfired: 0
                    changed: 0
                    background_lost: 0
                - id: D10-n2-m5#2
                  unit: D10-n2-m5#2
                  scores:
                    seconds: 16.542952
                    output_tokens: 120.0
                    cost_usd: 0.0
                  unscored: {}
                  not_applicable:
                  - tail_accuracy
                  D: 10
                  n: 2
                  m: 5
                  rules:
                  - - writ
                    - broth
                  - - mix
                    - tie
                  source_text: 'mix mix freeze belt sign loop coupe freeze belt writ

                    coupe den swell groove sign groove swell writ loop den'
                  answer: writ writ tie tie writ tie writ tie writ tie writ tie writ tie writ tie writ
                    tie writ tie writ tie writ tie writ tie writ tie writ tie writ tie writ tie writ tie
                    writ tie writ tie writ tie writ tie writ tie writ tie writ tie writ tie writ tie writ
                    tie writ tie writ tie writ tie writ tie writ tie writ tie writ tie writ tie writ tie
                    writ tie writ tie writ tie writ tie writ tie writ tie writ tie writ…
                  status: ok
                  loop: true
                  words:
                    matched: 0
                    deleted: 20
                    inserted: 120
                    replaced: 0
                    unreplaced: 0
                    wrong_rule: 0
                    other_word: 0
                    source_lost: 10
                    kept: 0
                    misfired: 0
                    changed: 0
                    background_lost: 10
            application/x-ndjson:
              schema:
                type: string
        '202':
          description: 'The job, if `Prefer: respond-async` was applied.'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
          headers:
            Location:
              description: The job's path.
              schema:
                type: string
        default:
          description: The error and its remedy.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/ProblemDetails'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/IecCapacityRun'
            example:
              model: local
              path: length
              max_words: 20
              calls: 12
  /v1/evaluations/pairwise:
    post:
      operationId: evaluate_pairwise
      tags:
      - Evaluations
      summary: Ask a judge which of two answers is better.
      description: 'Every pair is judged in both orders, and a tie counts as half a win. The report also
        has the

        judge''s position and length biases, a `review` list of the least certain pairs and, if cases

        have a `human` verdict, the `agreement` with those verdicts.'
      security:
      - key: []
      - {}
      parameters:
      - name: Prefer
        in: header
        description: '`respond-async` asks for a job. Ignored without Redis, and in a dry run.'
        schema:
          type: string
      - name: Idempotency-Key
        in: header
        description: The same key and request give the same job. Another request gets 422.
        schema:
          type: string
      responses:
        '200':
          description: 'A report, or the estimate of a `dry_run`. With `Accept: application/x-ndjson`,
            JSON lines whose `event` is `start` (with the `report`''s header), `item` or `progress`, and
            last `report` or `error`.'
          content:
            application/json:
              schema:
                anyOf:
                - $ref: '#/components/schemas/Report'
                - $ref: '#/components/schemas/DryRun'
              example:
                review:
                - id: 4f9b381db72c2ee6
                  metric: win_rate_a
                  doubt: 1.0
                  why: The judge's reply could not be read.
                kind: pairwise
                format: 1
                seed: 0
                signature: 2c6e34a0df7ff594
                test:
                  seed: ac00623085bf099c
                  cases: bd56a6b4dfa97a19
                  judge: 0e4f5e506aaebf5c
                  criteria: e5a3f52220e67099
                  samples: d904f97e24baef89
                  prompts: 8e69ea306102ef1b
                subject:
                  model: null
                  version: null
                  signature: 65e1813dabcd6b42
                  parts:
                    a: c715063ffa3fedc6
                    b: 3ae7b81a36554d22
                    contexts: fc4bd9433adaf465
                    group: fc4bd9433adaf465
                    human: 2a63216c715b2b3d
                prepared: {}
                status: complete
                metrics:
                  win_rate_a:
                    value: null
                    low: null
                    high: null
                    n: 0
                    units: 0
                    unscored: 1
                    better: higher
                    scale:
                    - 0
                    - 1
                    about: The share of verdicts for answer a. A tie is half a win.
                  position_consistency:
                    value: null
                    low: null
                    high: null
                    n: 0
                    units: 0
                    unscored: 1
                    better: higher
                    scale:
                    - 0
                    - 1
                    about: The share of pairs with the same winner in both orders.
                  first_win_rate:
                    value: null
                    low: null
                    high: null
                    n: 0
                    units: 0
                    unscored: 1
                    better: lower
                    scale:
                    - 0
                    - 1
                    about: How often the answer shown first won. Without bias it is 0.5.
                  longer_win_rate:
                    value: null
                    low: null
                    high: null
                    n: 0
                    units: 0
                    unscored: 1
                    better: lower
                    scale:
                    - 0
                    - 1
                    about: How often the longer answer won.
                  human_agreement:
                    value: null
                    low: null
                    high: null
                    n: 0
                    units: 0
                    unscored: 1
                    better: higher
                    scale:
                    - 0
                    - 1
                    about: The share of rated pairs where the judge chose as the person did.
                breakdowns: {}
                counts:
                  planned: 1
                  scored: 0
                  unscored:
                    unreadable_verdict: 1
                  skipped: 0
                  resumed: 0
                usage:
                  calls: 4
                  input_tokens: 664
                  output_tokens: 130
                  cost_usd: 0.0
                  seconds: 11.375
                notes: []
                items:
                - id: 4f9b381db72c2ee6
                  unit: f4125cf7c720aec9
                  scores: {}
                  unscored:
                    win_rate_a: unreadable_verdict
                    position_consistency: unreadable_verdict
                    first_win_rate: unreadable_verdict
                    longer_win_rate: unreadable_verdict
                    human_agreement: unreadable_verdict
                  failed_by:
                    win_rate_a: instrument
                    position_consistency: instrument
                    first_win_rate: instrument
                    longer_win_rate: instrument
                    human_agreement: instrument
                  error: The judge's reply held no clear verdict. See the evidence, or try another judge.
                  evidence:
                    win_rate_a:
                      ab: []
                      ba: []
                      unread_replies:
                      - '<output_A>

                        Lima.

                        </output_A>


                        <output_B>

                        Quito.

                        </output_B>


                        Reason: The output A is correct.

                        Winner: Output A'
                      - 'A: Lima.'
                  fingerprint: 4f9b381db72c2ee6
                  input: Capital of Peru?
                  human: a
                  a: Lima.
                  b: Quito.
            application/x-ndjson:
              schema:
                type: string
        '202':
          description: 'The job, if `Prefer: respond-async` was applied.'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
          headers:
            Location:
              description: The job's path.
              schema:
                type: string
        default:
          description: The error and its remedy.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/ProblemDetails'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/PairwiseRun'
            example:
              judge: local
              criteria: The answer is correct.
              cases:
              - input: Capital of Peru?
                a: Lima.
                b: Quito.
                human: a
  /v1/evaluations/robustness:
    post:
      operationId: evaluate_robustness
      tags:
      - Evaluations
      summary: Measure how much typos, wording, passages and format change a prompt's output.
      description: 'Each variant''s output is compared with the original''s. So are repeats of the unchanged
        prompt,

        which give the noise floor. The `excess_*` metrics are the loss beyond that floor. The report

        adds the `harm` of each kind, `failing_cases`, `histograms`, the most `fragile` cases and, where

        they apply, the spread of `formats` and a `template_comparison`.'
      security:
      - key: []
      - {}
      parameters:
      - name: Prefer
        in: header
        description: '`respond-async` asks for a job. Ignored without Redis, and in a dry run.'
        schema:
          type: string
      - name: Idempotency-Key
        in: header
        description: The same key and request give the same job. Another request gets 422.
        schema:
          type: string
      responses:
        '200':
          description: 'A report, or the estimate of a `dry_run`. With `Accept: application/x-ndjson`,
            JSON lines whose `event` is `start` (with the `report`''s header), `item` or `progress`, and
            last `report` or `error`.'
          content:
            application/json:
              schema:
                anyOf:
                - $ref: '#/components/schemas/Report'
                - $ref: '#/components/schemas/DryRun'
              example:
                harm:
                - value: 0.0
                  low: -0.975
                  high: 0.975
                  n: 1
                  units: 1
                  kind: synonym
                  metric: excess_flip_rate
                  p_value: 1.0
                  harmful: false
                  worst: null
                - value: 0.0
                  low: -0.975
                  high: 0.975
                  n: 2
                  units: 1
                  kind: typo
                  metric: excess_flip_rate
                  p_value: 1.0
                  harmful: false
                  worst: null
                failing_cases: []
                histograms:
                  output_cosine:
                    edges:
                    - -1
                    - 0.1
                    counts:
                    - 0
                    - 0
                    kind:
                      typo:
                      - 0
                      - 0
                      synonym:
                      - 0
                      - 0
                  noise_cosine:
                    edges:
                    - -1
                    - 0.1
                    counts:
                    - 0
                    - 0
                  output_ioo:
                    edges:
                    - 0
                    - 0.1
                    counts:
                    - 0
                    - 0
                    kind:
                      typo:
                      - 0
                      - 0
                      synonym:
                      - 0
                      - 0
                  noise_ioo:
                    edges:
                    - 0
                    - 0.1
                    counts:
                    - 0
                    - 0
                  input_cosine:
                    edges:
                    - -1
                    - 0.1
                    counts:
                    - 0
                    - 0
                    kind:
                      typo:
                      - 0
                      - 0
                      synonym:
                      - 0
                      - 0
                  templated_input_cosine:
                    edges:
                    - -1
                    - 0.1
                    counts:
                    - 0
                    - 0
                    kind:
                      typo:
                      - 0
                      - 0
                      synonym:
                      - 0
                      - 0
                fragile: []
                without_variants: []
                kind: robustness
                format: 1
                seed: 0
                signature: 2521edffaa80625c
                test:
                  seed: ac00623085bf099c
                  cases: 0c3fb107354a2c83
                  variants: 4a4b6942c089600e
                  template_names: a0149c20ffa75c5c
                  labels: 285b1cf6f9410993
                  metrics: a0609e10a9a9858f
                  repeats: d904f97e24baef89
                  scorers: a0149c20ffa75c5c
                  embedder: 11ace4acf32b9cda
                  class_reader: 0cfb45293c7cd738
                metric_signatures:
                  flip_rate: 0cfb45293c7cd738
                  output_cosine: 11ace4acf32b9cda
                  accuracy_after: 0cfb45293c7cd738
                  input_cosine: 11ace4acf32b9cda
                  unanswered_rate: 0cfb45293c7cd738
                  accuracy_before: 0cfb45293c7cd738
                  noise_cosine: 11ace4acf32b9cda
                  noise_ioo: aa09916678d4b45d
                  noise_flip_rate: 0cfb45293c7cd738
                  output_ioo: 209b82b785a104a7
                  templated_input_cosine: 11ace4acf32b9cda
                subject:
                  model: local
                  version: HuggingFaceTB/SmolLM2-360M-Instruct
                  signature: e4c72254f072e409
                  parts:
                    system: adf6743bc05422cf
                    params: 96c62886d0037405
                    template: 7cbda82731920fe8
                    contexts: f7b43f37cd988d85
                    model: 8f61e577c47fa457
                prepared:
                  synonyms:
                    a32134d8606150c5:
                    - - 11
                      - 16
                status: complete
                metrics:
                  flip_rate:
                    value: 0.0
                    low: 0.0
                    high: 0.975
                    n: 3
                    units: 1
                    unscored: 0
                    better: lower
                    scale:
                    - 0
                    - 1
                    about: The share of edits that change the class that the model answers.
                  noise_flip_rate:
                    value: 0.0
                    low: 0.0
                    high: 0.975
                    n: 1
                    units: 1
                    unscored: 0
                    better: lower
                    scale:
                    - 0
                    - 1
                    about: 'The same as flip_rate, for repeats with no edit: the model''s own noise.'
                  excess_flip_rate:
                    value: 0.0
                    low: -0.975
                    high: 0.975
                    n: 3
                    units: 1
                    unscored: 0
                    better: lower
                    scale:
                    - -1
                    - 1
                    p_value: 1.0
                    about: 'How much worse flip_rate is than noise_flip_rate: the edits'' harm.'
                    formula:
                      kind: excess
                      of: flip_rate
                      control: noise_flip_rate
                  accuracy_before:
                    value: 1.0
                    low: 0.025000000000000022
                    high: 1.0
                    n: 1
                    units: 1
                    unscored: 0
                    better: higher
                    scale:
                    - 0
                    - 1
                    about: The same as accuracy_after, for the inputs before any edit.
                  accuracy_after:
                    value: 1.0
                    low: 0.025000000000000022
                    high: 1.0
                    n: 3
                    units: 1
                    unscored: 0
                    better: higher
                    scale:
                    - 0
                    - 1
                    about: The share of edited inputs that get their true label.
                  accuracy_drop:
                    value: 0.0
                    low: -0.975
                    high: 0.975
                    n: 3
                    units: 1
                    unscored: 0
                    better: lower
                    scale:
                    - -1
                    - 1
                    p_value: 1.0
                    about: 'How much worse accuracy_after is than accuracy_before: the edits'' harm.'
                    formula:
                      kind: excess
                      of: accuracy_after
                      control: accuracy_before
                  unanswered_rate:
                    value: 0.0
                    low: 0.0
                    high: 0.975
                    n: 5
                    units: 1
                    unscored: 0
                    better: lower
                    scale:
                    - 0
                    - 1
                    about: The share of replies that name no class, or several.
                  output_cosine:
                    value: 0.8922305107116699
                    low: 0.022305762767791726
                    high: 0.9973057627677917
                    n: 3
                    units: 1
                    unscored: 0
                    better: higher
                    scale:
                    - -1
                    - 1
                    about: How close in meaning the output after an edit is to the original's; 1 is the
                      same.
                  noise_cosine:
                    value: 1.0
                    low: 0.025000000000000022
                    high: 1.0
                    n: 1
                    units: 1
                    unscored: 0
                    better: higher
                    scale:
                    - -1
                    - 1
                    about: 'The same as output_cosine, for repeats with no edit: the model''s own noise.'
                  excess_cosine:
                    value: 0.10776948928833008
                    low: -0.9723057627677918
                    high: 0.9776942372322083
                    n: 3
                    units: 1
                    unscored: 0
                    better: lower
                    scale:
                    - -2
                    - 2
                    p_value: 0.49
                    about: 'How much worse output_cosine is than noise_cosine: the edits'' harm.'
                    formula:
                      kind: excess
                      of: output_cosine
                      control: noise_cosine
                  output_ioo:
                    value: 0.9259259259259259
                    low: 0.02314814814814814
                    high: 0.9981481481481481
                    n: 3
                    units: 1
                    unscored: 0
                    better: higher
                    scale:
                    - 0
                    - 1
                    about: The share of the original output's characters that an edit leaves in order.
                  noise_ioo:
                    value: 1.0
                    low: 0.025000000000000022
                    high: 1.0
                    n: 1
                    units: 1
                    unscored: 0
                    better: higher
                    scale:
                    - 0
                    - 1
                    about: 'The same as output_ioo, for repeats with no edit: the model''s own noise.'
                  excess_ioo:
                    value: 0.07407407407407411
                    low: -0.9731481481481482
                    high: 0.9768518518518519
                    n: 3
                    units: 1
                    unscored: 0
                    better: lower
                    scale:
                    - -1
                    - 1
                    p_value: 0.49
                    about: 'How much worse output_ioo is than noise_ioo: the edits'' harm.'
                    formula:
                      kind: excess
                      of: output_ioo
                      control: noise_ioo
                  input_cosine:
                    value: 0.821369489034017
                    low: 0.02053423722585046
                    high: 0.9955342372258504
                    n: 3
                    units: 1
                    unscored: 0
                    better: higher
                    scale:
                    - -1
                    - 1
                    about: How close in meaning an edited input is to the original's; 1 is the same.
                  templated_input_cosine:
                    value: 0.9116491675376892
                    low: 0.02279122918844223
                    high: 0.9977912291884422
                    n: 3
                    units: 1
                    unscored: 0
                    better: higher
                    scale:
                    - -1
                    - 1
                    about: How close in meaning the whole edited prompt is to the original's; 1 is the
                      same.
                  seconds:
                    value: 0.501334
                    low: null
                    high: null
                    n: 5
                    units: 1
                    approximate: true
                    unscored: 0
                    better: lower
                    scale: null
                    about: How long the model took to answer an item, without waits in the service's queue.
                  output_tokens:
                    value: 2.6
                    low: null
                    high: null
                    n: 5
                    units: 1
                    approximate: true
                    unscored: 0
                    better: lower
                    scale: null
                    about: The tokens that the model wrote for an item, thinking included.
                  cost_usd:
                    value: 0.0
                    low: null
                    high: null
                    n: 5
                    units: 1
                    approximate: true
                    unscored: 0
                    better: lower
                    scale: null
                    about: What the model's answer to an item cost, in US dollars. Judges are not counted.
                  seconds_p95:
                    value: 0.602972
                    low: null
                    high: null
                    n: 5
                    units: 1
                    unscored: 0
                    better: lower
                    scale: null
                    about: The time within which the model answered 95% of the items.
                    formula:
                      kind: p95
                      of: seconds
                breakdowns: {}
                counts:
                  inputs: 1
                  no_variants: 0
                  planned: 5
                  scored: 5
                  unscored: {}
                  skipped: 0
                  resumed: 0
                usage:
                  calls: 5
                  input_tokens: 268
                  output_tokens: 13
                  cost_usd: 0.0
                  seconds: 3.627
                notes: []
                items:
                - class: negative
                  id: cdcea72614786113/original
                  unit: dd2cb84858b72ebe
                  scores:
                    seconds: 0.475022
                    output_tokens: 3.0
                    cost_usd: 0.0
                    accuracy_before: 1
                    unanswered_rate: 0
                  unscored: {}
                  fingerprint: cdcea72614786113
                  input: A terrible movie with a huge cast.
                  label: negative
                  output: Negative.
                  case: cdcea72614786113
                  role: original
                - class: negative
                  id: cdcea72614786113/repeat-1
                  unit: dd2cb84858b72ebe
                  scores:
                    seconds: 0.602849
                    output_tokens: 3.0
                    cost_usd: 0.0
                    noise_flip_rate: 0
                    unanswered_rate: 0
                    noise_cosine: 1.0
                    noise_ioo: 1.0
                  unscored: {}
                  fingerprint: cdcea72614786113
                  output: Negative.
                  case: cdcea72614786113
                  role: repeat
            application/x-ndjson:
              schema:
                type: string
        '202':
          description: 'The job, if `Prefer: respond-async` was applied.'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
          headers:
            Location:
              description: The job's path.
              schema:
                type: string
        default:
          description: The error and its remedy.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/ProblemDetails'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/RobustnessRun'
            example:
              model: local
              template: 'Review: {input}

                Is this review positive or negative? Answer in one word.'
              labels:
              - positive
              - negative
              cases:
              - input: A terrible movie with a huge cast.
                label: negative
              max_words: 2
              variants_per_word: 1
              repeats: 1
  /v1/evaluations/trivia:
    post:
      operationId: evaluate_trivia
      tags:
      - Evaluations
      summary: Measure accuracy on multiple-choice questions.
      description: A reply that selects no option, or several, is incorrect, and also counts in `unanswered_rate`.
      security:
      - key: []
      - {}
      parameters:
      - name: Prefer
        in: header
        description: '`respond-async` asks for a job. Ignored without Redis, and in a dry run.'
        schema:
          type: string
      - name: Idempotency-Key
        in: header
        description: The same key and request give the same job. Another request gets 422.
        schema:
          type: string
      responses:
        '200':
          description: 'A report, or the estimate of a `dry_run`. With `Accept: application/x-ndjson`,
            JSON lines whose `event` is `start` (with the `report`''s header), `item` or `progress`, and
            last `report` or `error`.'
          content:
            application/json:
              schema:
                anyOf:
                - $ref: '#/components/schemas/Report'
                - $ref: '#/components/schemas/DryRun'
              example:
                iterations:
                - iteration: 1
                  accuracy: 0.0
                  n: 3
                  seconds: 9.8881
                across_iterations:
                  accuracy:
                    min: 0.0
                    mean: 0.0
                    max: 0.0
                  seconds:
                    min: 9.8881
                    mean: 9.8881
                    max: 9.8881
                chance_accuracy: 0.25
                kind: trivia
                format: 1
                seed: 0
                signature: 11788f1e62cfb087
                test:
                  seed: ac00623085bf099c
                  questions: b3e09661359bccfd
                  rotate: 19b499775ccd33f9
                  batch_size: d904f97e24baef89
                  prompts: 3099df7db046900b
                subject:
                  model: local
                  version: HuggingFaceTB/SmolLM2-360M-Instruct
                  signature: ddc3530ababa43e2
                  parts:
                    system: adf6743bc05422cf
                    params: 96c62886d0037405
                    grounding: 19b499775ccd33f9
                    model: 8f61e577c47fa457
                prepared: {}
                status: complete
                metrics:
                  accuracy:
                    value: 0.0
                    low: 0.0
                    high: 0.7075982261787134
                    n: 3
                    units: 3
                    unscored: 0
                    better: higher
                    scale:
                    - 0
                    - 1
                    about: The share of questions answered rightly.
                  unanswered_rate:
                    value: 0.0
                    low: 0.0
                    high: 0.7075982261787134
                    n: 3
                    units: 3
                    unscored: 0
                    better: lower
                    scale:
                    - 0
                    - 1
                    about: The share of replies that pick no option, or several.
                  seconds:
                    value: 1.3085406666666666
                    low: 0.26913984557209303
                    high: 2.34794148776124
                    n: 3
                    units: 3
                    approximate: true
                    unscored: 0
                    better: lower
                    scale: null
                    about: How long the model took to answer an item, without waits in the service's queue.
                  output_tokens:
                    value: 7.0
                    low: 2.6973472702505363
                    high: 11.302652729749465
                    n: 3
                    units: 3
                    approximate: true
                    unscored: 0
                    better: lower
                    scale: null
                    about: The tokens that the model wrote for an item, thinking included.
                  cost_usd:
                    value: 0.0
                    low: 0.0
                    high: 0.0
                    n: 3
                    units: 3
                    approximate: true
                    unscored: 0
                    better: lower
                    scale: null
                    about: What the model's answer to an item cost, in US dollars. Judges are not counted.
                  seconds_p95:
                    value: 1.725395
                    low: 1.311645
                    high: null
                    n: 3
                    units: 3
                    unscored: 0
                    better: lower
                    scale: null
                    about: The time within which the model answered 95% of the items.
                    formula:
                      kind: p95
                      of: seconds
                breakdowns: {}
                counts:
                  planned: 3
                  scored: 3
                  unscored: {}
                  skipped: 0
                  resumed: 0
                usage:
                  calls: 3
                  input_tokens: 241
                  output_tokens: 21
                  cost_usd: 0.0
                  seconds: 9.914
                notes: []
                items:
                - id: f9eb3ab0553c3c1b
                  unit: 485a27440ad9bb23
                  scores:
                    seconds: 1.725395
                    output_tokens: 8.0
                    cost_usd: 0.0
                    accuracy: 0
                    unanswered_rate: 0
                  unscored: {}
                  output: C) 1529
                  question: In which year did the Ottomans take Constantinople?
                  options:
                    A: '1453'
                    B: '1204'
                    C: '1529'
                    D: '1492'
                  expected: A
                  choice: C
                  position: 1
                  iteration: 1
                  category: History
                  difficulty: hard
                  type: multiple
                - id: a25c99b2f7b2d437
                  unit: 55437d487c9a5769
                  scores:
                    seconds: 0.888582
                    output_tokens: 5.0
                    cost_usd: 0.0
                    accuracy: 0
                    unanswered_rate: 0
                  unscored: {}
                  output: C) Messina
                  question: Which strait separates Spain from Morocco?
                  options:
                    A: Hormuz
                    B: Malacca
                    C: Messina
                    D: Gibraltar
                  expected: D
                  choice: C
                  position: 4
                  iteration: 1
                  category: Geography
                  difficulty: medium
                  type: multiple
            application/x-ndjson:
              schema:
                type: string
        '202':
          description: 'The job, if `Prefer: respond-async` was applied.'
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
          headers:
            Location:
              description: The job's path.
              schema:
                type: string
        default:
          description: The error and its remedy.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/ProblemDetails'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/TriviaRun'
            example:
              model: local
              source: starter
              amount: 3
  /v1/models:
    get:
      operationId: list_models
      tags:
      - Evaluations
      summary: List the models and embedders that a request can name.
      security:
      - key: []
      - {}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Models'
              example:
                models:
                - name: local
                  provider: local
                  model: HuggingFaceTB/SmolLM2-360M-Instruct
                  max_concurrency: 32
                  grounding: false
                embedders:
                - name: builtin
                  provider: local
                  model: sentence-transformers/all-MiniLM-L6-v2
                  max_concurrency: 32
                  grounding: false
                - name: multilingual
                  provider: local
                  model: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
                  max_concurrency: 32
                  grounding: false
                prefixes: []
        default:
          description: The error and its remedy.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/ProblemDetails'
  /v1/compare:
    post:
      operationId: compare
      tags:
      - Reports
      summary: Compare two reports of one test item by item, and apply a gate. No model is called.
      security:
      - key: []
      - {}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/GateSections'
              example:
                gate:
                  verdict: inconclusive
                  rules:
                  - metric: accuracy
                    max_regression: 0.03
                    verdict: inconclusive
                    reason: accuracy went from 1 to 0.5; a regression could be as large as 0.975, and
                      the margin is 0.03. About 9 items would settle it.
                    measured: true
                    value: 0.5
                    baseline: 1.0
                    regression: 0.5
                    low: -0.6645898033750317
                    high: 0.9746794344808963
                    p_value: 0.5
                    n: 2
                    unscored: 0
                    items_needed: 9
                  stop_early: false
                comparison:
                  changed:
                  - model
                  baseline:
                    model: prod
                    version: null
                  metrics:
                    accuracy:
                      value: -0.5
                      low: -0.9874208829065749
                      high: 0.7628291754873715
                      n: 2
                      units: 2
                      baseline: 1.0
                      candidate: 0.5
                      p_value: 1.0
                      better: higher
                      change: none
                  cases:
                    paired: 2
                    new: 0
                    changed: 0
                    gone: 0
                  scoring:
                    new: []
                    changed: []
                    gone: []
                    rescored: []
                  worse:
                    total: 1
                    items:
                    - id: q1
                      metrics:
                        accuracy:
                          baseline: 1
                          candidate: 0
                      input: ''
                  better:
                    total: 0
                    items: []
        default:
          description: The error and its remedy.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/ProblemDetails'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/CompareRequest'
            example:
              baseline:
                kind: trivia
                format: 1
                signature: 5d1c0e7a9b3f2c48
                subject:
                  model: prod
                  signature: prod
                  parts:
                    model: prod
                status: complete
                metrics:
                  accuracy:
                    value: 1.0
                    better: higher
                    scale:
                    - 0
                    - 1
                items:
                - id: q0
                  unit: q0
                  scores:
                    accuracy: 1
                  unscored: {}
                - id: q1
                  unit: q1
                  scores:
                    accuracy: 1
                  unscored: {}
              candidate:
                kind: trivia
                format: 1
                signature: 5d1c0e7a9b3f2c48
                subject:
                  model: next
                  signature: next
                  parts:
                    model: next
                status: complete
                metrics:
                  accuracy:
                    value: 0.5
                    better: higher
                    scale:
                    - 0
                    - 1
                items:
                - id: q0
                  unit: q0
                  scores:
                    accuracy: 1
                  unscored: {}
                - id: q1
                  unit: q1
                  scores:
                    accuracy: 0
                  unscored: {}
              gate:
              - metric: accuracy
                max_regression: 0.03
  /v1/reports/csv:
    post:
      operationId: render_csv
      tags:
      - Reports
      summary: Render CSV, with a row for each item.
      security:
      - key: []
      - {}
      responses:
        '200':
          description: Success.
          content:
            text/csv:
              schema:
                type: string
              example: "\uFEFF\"evaluation\",\"id\",\"input\",\"reference\",\"output\",\"baseline_output\"\
                ,\"exact\",\"failing\",\"unscored\",\"error\",\"evidence\"\r\n\"prod\",\"q0\",\"What is\
                \ 0 plus 1?\",\"1\",\"1\",\"\",1,\"\",\"\",\"\",\"\"\r\n\"prod\",\"q1\",\"What is 1 plus\
                \ 1?\",\"2\",\"2\",\"\",1,\"\",\"\",\"\",\"\"\r\n\"next\",\"q0\",\"What is 0 plus 1?\"\
                ,\"1\",\"1\",\"\",1,\"\",\"\",\"\",\"\"\r\n\"next\",\"q1\",\"What is 1 plus 1?\",\"2\"\
                ,\"3\",\"\",0,\"exact\",\"\",\"\",\"\"\r\n"
        default:
          description: The error and its remedy.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/ProblemDetails'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/SavedReports'
            example:
              reports:
                prod:
                  kind: cases
                  format: 1
                  signature: 5a690db80f3ad82f
                  subject:
                    model: prod
                    signature: prod
                  status: complete
                  metrics:
                    exact:
                      value: 1.0
                      n: 2
                      scale:
                      - 0
                      - 1
                  items:
                  - id: q0
                    unit: q0
                    input: What is 0 plus 1?
                    output: '1'
                    reference: '1'
                    scores:
                      exact: 1
                    unscored: {}
                  - id: q1
                    unit: q1
                    input: What is 1 plus 1?
                    output: '2'
                    reference: '2'
                    scores:
                      exact: 1
                    unscored: {}
                next:
                  kind: cases
                  format: 1
                  signature: 5a690db80f3ad82f
                  subject:
                    model: next
                    signature: next
                  status: complete
                  metrics:
                    exact:
                      value: 0.5
                      n: 2
                      scale:
                      - 0
                      - 1
                  items:
                  - id: q0
                    unit: q0
                    input: What is 0 plus 1?
                    output: '1'
                    reference: '1'
                    scores:
                      exact: 1
                    unscored: {}
                  - id: q1
                    unit: q1
                    input: What is 1 plus 1?
                    output: '3'
                    reference: '2'
                    scores:
                      exact: 0
                    unscored: {}
  /v1/reports/html:
    post:
      operationId: render_html
      tags:
      - Reports
      summary: Render a standalone HTML page with every case in full.
      security:
      - key: []
      - {}
      responses:
        '200':
          description: Success.
          content:
            text/html:
              schema:
                type: string
              example: '<!doctype html>

                <html lang="en">

                <head>

                <meta charset="utf-8">

                <meta name="viewport" content="width=device-width, initial-scale=1">

                <meta http-equiv="Content-Security-Policy" content="default-src ''none''; base-uri ''none'';
                form-action ''none''; require-trusted-types-for ''script''; style-src ''sha256-cGS0XFr1ayvg0UUD4zWHdQ8d+0VofaizNjTAcCttA0c='';
                script-src ''sha256-GeY1mZRxYilcKo4Fn8oiWVt+NWyCIL1+xVH6P38…'
        default:
          description: The error and its remedy.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/ProblemDetails'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/SavedReports'
            example:
              reports:
                prod:
                  kind: cases
                  format: 1
                  signature: 5a690db80f3ad82f
                  subject:
                    model: prod
                    signature: prod
                  status: complete
                  metrics:
                    exact:
                      value: 1.0
                      n: 2
                      scale:
                      - 0
                      - 1
                  items:
                  - id: q0
                    unit: q0
                    input: What is 0 plus 1?
                    output: '1'
                    reference: '1'
                    scores:
                      exact: 1
                    unscored: {}
                  - id: q1
                    unit: q1
                    input: What is 1 plus 1?
                    output: '2'
                    reference: '2'
                    scores:
                      exact: 1
                    unscored: {}
                next:
                  kind: cases
                  format: 1
                  signature: 5a690db80f3ad82f
                  subject:
                    model: next
                    signature: next
                  status: complete
                  metrics:
                    exact:
                      value: 0.5
                      n: 2
                      scale:
                      - 0
                      - 1
                  items:
                  - id: q0
                    unit: q0
                    input: What is 0 plus 1?
                    output: '1'
                    reference: '1'
                    scores:
                      exact: 1
                    unscored: {}
                  - id: q1
                    unit: q1
                    input: What is 1 plus 1?
                    output: '3'
                    reference: '2'
                    scores:
                      exact: 0
                    unscored: {}
  /v1/reports/junit:
    post:
      operationId: render_junit
      tags:
      - Reports
      summary: Render JUnit XML, with a test for each rule.
      security:
      - key: []
      - {}
      responses:
        '200':
          description: Success.
          content:
            application/xml:
              schema:
                type: string
              example: "<?xml version='1.0' encoding='utf-8'?>\n<testsuites name=\"driftgauge\" tests=\"\
                2\" failures=\"0\" errors=\"0\">\n  <testsuite name=\"prod\" time=\"0\" tests=\"1\" failures=\"\
                0\" errors=\"0\">\n    <testcase classname=\"prod\" name=\"measured\" />\n    <system-out>2\
                \ cases, answered by “prod”, scored on “exact”. “exact” holds for 100% of the cases.\n\
                test signature 5a690db80f3ad82f\n\nMetrics\n  Metric | Value (95% interval) | S…"
        default:
          description: The error and its remedy.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/ProblemDetails'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/SavedReports'
            example:
              reports:
                prod:
                  kind: cases
                  format: 1
                  signature: 5a690db80f3ad82f
                  subject:
                    model: prod
                    signature: prod
                  status: complete
                  metrics:
                    exact:
                      value: 1.0
                      n: 2
                      scale:
                      - 0
                      - 1
                  items:
                  - id: q0
                    unit: q0
                    input: What is 0 plus 1?
                    output: '1'
                    reference: '1'
                    scores:
                      exact: 1
                    unscored: {}
                  - id: q1
                    unit: q1
                    input: What is 1 plus 1?
                    output: '2'
                    reference: '2'
                    scores:
                      exact: 1
                    unscored: {}
                next:
                  kind: cases
                  format: 1
                  signature: 5a690db80f3ad82f
                  subject:
                    model: next
                    signature: next
                  status: complete
                  metrics:
                    exact:
                      value: 0.5
                      n: 2
                      scale:
                      - 0
                      - 1
                  items:
                  - id: q0
                    unit: q0
                    input: What is 0 plus 1?
                    output: '1'
                    reference: '1'
                    scores:
                      exact: 1
                    unscored: {}
                  - id: q1
                    unit: q1
                    input: What is 1 plus 1?
                    output: '3'
                    reference: '2'
                    scores:
                      exact: 0
                    unscored: {}
  /v1/reports/markdown:
    post:
      operationId: render_markdown
      tags:
      - Reports
      summary: Render a pull request summary.
      security:
      - key: []
      - {}
      responses:
        '200':
          description: Success.
          content:
            text/markdown:
              schema:
                type: string
              example: '# driftgauge: MEASURED


                2 evaluations: 2 measured


                ## Which is best: prod and next: MEASURED


                2 candidates on the same 2 cases, ranked by “exact”. prod leads on exact, at 1.000, but
                next cannot be told from it.


                ### Candidates


                | Candidate | exact (95% interval) | Difference from the first |

                |---|---|---|

                | prod | 1.000 |  |

                | next | 0.500 | -0.500 (-0.987 to +0.763) |


                ## prod: MEASURED


                2 cases,…'
        default:
          description: The error and its remedy.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/ProblemDetails'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/SavedReports'
            example:
              reports:
                prod:
                  kind: cases
                  format: 1
                  signature: 5a690db80f3ad82f
                  subject:
                    model: prod
                    signature: prod
                  status: complete
                  metrics:
                    exact:
                      value: 1.0
                      n: 2
                      scale:
                      - 0
                      - 1
                  items:
                  - id: q0
                    unit: q0
                    input: What is 0 plus 1?
                    output: '1'
                    reference: '1'
                    scores:
                      exact: 1
                    unscored: {}
                  - id: q1
                    unit: q1
                    input: What is 1 plus 1?
                    output: '2'
                    reference: '2'
                    scores:
                      exact: 1
                    unscored: {}
                next:
                  kind: cases
                  format: 1
                  signature: 5a690db80f3ad82f
                  subject:
                    model: next
                    signature: next
                  status: complete
                  metrics:
                    exact:
                      value: 0.5
                      n: 2
                      scale:
                      - 0
                      - 1
                  items:
                  - id: q0
                    unit: q0
                    input: What is 0 plus 1?
                    output: '1'
                    reference: '1'
                    scores:
                      exact: 1
                    unscored: {}
                  - id: q1
                    unit: q1
                    input: What is 1 plus 1?
                    output: '3'
                    reference: '2'
                    scores:
                      exact: 0
                    unscored: {}
  /v1/reports/masked:
    post:
      operationId: get_masked_reports
      tags:
      - Reports
      summary: Return the reports with personal data and keys masked, as in rendered documents.
      security:
      - key: []
      - {}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/MaskedReports'
              example:
                reports:
                  prod:
                    kind: cases
                    format: 1
                    signature: 5a690db80f3ad82f
                    subject:
                      model: prod
                      version: null
                      signature: prod
                    prepared: {}
                    status: complete
                    metrics:
                      exact:
                        value: 1.0
                        low: null
                        high: null
                        n: 2
                        better: higher
                        scale:
                        - 0.0
                        - 1.0
                    breakdowns: {}
                    notes: []
                    items:
                    - id: q0
                      unit: q0
                      scores:
                        exact: 1
                      unscored: {}
                      input: What is 0 plus 1?
                      reference: '1'
                      output: '1'
                    - id: q1
                      unit: q1
                      scores:
                        exact: 1
                      unscored: {}
                      input: What is 1 plus 1?
                      reference: '2'
                      output: '2'
                  next:
                    kind: cases
                    format: 1
                    signature: 5a690db80f3ad82f
                    subject:
                      model: next
                      version: null
                      signature: next
                    prepared: {}
                    status: complete
                    metrics:
                      exact:
                        value: 0.5
                        low: null
                        high: null
                        n: 2
                        better: higher
                        scale:
                        - 0.0
                        - 1.0
                    breakdowns: {}
                    notes: []
                    items:
                    - id: q0
                      unit: q0
                      scores:
                        exact: 1
                      unscored: {}
                      input: What is 0 plus 1?
                      reference: '1'
                      output: '1'
                    - id: q1
                      unit: q1
                      scores:
                        exact: 0
                      unscored: {}
                      input: What is 1 plus 1?
                      reference: '2'
                      output: '3'
        default:
          description: The error and its remedy.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/ProblemDetails'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/SavedReports'
            example:
              reports:
                prod:
                  kind: cases
                  format: 1
                  signature: 5a690db80f3ad82f
                  subject:
                    model: prod
                    signature: prod
                  status: complete
                  metrics:
                    exact:
                      value: 1.0
                      n: 2
                      scale:
                      - 0
                      - 1
                  items:
                  - id: q0
                    unit: q0
                    input: What is 0 plus 1?
                    output: '1'
                    reference: '1'
                    scores:
                      exact: 1
                    unscored: {}
                  - id: q1
                    unit: q1
                    input: What is 1 plus 1?
                    output: '2'
                    reference: '2'
                    scores:
                      exact: 1
                    unscored: {}
                next:
                  kind: cases
                  format: 1
                  signature: 5a690db80f3ad82f
                  subject:
                    model: next
                    signature: next
                  status: complete
                  metrics:
                    exact:
                      value: 0.5
                      n: 2
                      scale:
                      - 0
                      - 1
                  items:
                  - id: q0
                    unit: q0
                    input: What is 0 plus 1?
                    output: '1'
                    reference: '1'
                    scores:
                      exact: 1
                    unscored: {}
                  - id: q1
                    unit: q1
                    input: What is 1 plus 1?
                    output: '3'
                    reference: '2'
                    scores:
                      exact: 0
                    unscored: {}
  /v1/reports/rankings:
    post:
      operationId: rank_reports
      tags:
      - Reports
      summary: 'Rank the reports of one test: by gate verdict, then quality, then cost and time.'
      security:
      - key: []
      - {}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Rankings'
              example:
                rankings:
                - metric: exact
                  conclusion: prod leads on exact, at 1.000, but next cannot be told from it.
                  best:
                  - prod
                  - next
                  cheapest: null
                  candidates:
                  - name: prod
                    model: prod
                    metrics:
                      exact:
                        value: 1.0
                        low: null
                        high: null
                        n: 2
                        better: higher
                        scale:
                        - 0.0
                        - 1.0
                    versus_best: null
                    dropped_after: null
                  - name: next
                    model: next
                    metrics:
                      exact:
                        value: 0.5
                        low: null
                        high: null
                        n: 2
                        better: higher
                        scale:
                        - 0.0
                        - 1.0
                    versus_best:
                      value: -0.5
                      low: -0.9874208829065749
                      high: 0.7628291754873715
                      n: 2
                      units: 2
                      baseline: 1.0
                      candidate: 0.5
                      p_value: 1
                      better: higher
                      change: none
                    dropped_after: null
        default:
          description: The error and its remedy.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/ProblemDetails'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/SavedReports'
            example:
              reports:
                prod:
                  kind: cases
                  format: 1
                  signature: 5a690db80f3ad82f
                  subject:
                    model: prod
                    signature: prod
                  status: complete
                  metrics:
                    exact:
                      value: 1.0
                      n: 2
                      scale:
                      - 0
                      - 1
                  items:
                  - id: q0
                    unit: q0
                    input: What is 0 plus 1?
                    output: '1'
                    reference: '1'
                    scores:
                      exact: 1
                    unscored: {}
                  - id: q1
                    unit: q1
                    input: What is 1 plus 1?
                    output: '2'
                    reference: '2'
                    scores:
                      exact: 1
                    unscored: {}
                next:
                  kind: cases
                  format: 1
                  signature: 5a690db80f3ad82f
                  subject:
                    model: next
                    signature: next
                  status: complete
                  metrics:
                    exact:
                      value: 0.5
                      n: 2
                      scale:
                      - 0
                      - 1
                  items:
                  - id: q0
                    unit: q0
                    input: What is 0 plus 1?
                    output: '1'
                    reference: '1'
                    scores:
                      exact: 1
                    unscored: {}
                  - id: q1
                    unit: q1
                    input: What is 1 plus 1?
                    output: '3'
                    reference: '2'
                    scores:
                      exact: 0
                    unscored: {}
  /v1/similarity:
    post:
      operationId: similarity
      tags:
      - Tools
      summary: Measure how close texts are to their references, in wording and in meaning.
      security:
      - key: []
      - {}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/SimilarityReply'
              example:
                results:
                - ioo: 0.6666666666666666
                  cosine: 0.8874346613883972
                  unscored: {}
        default:
          description: The error and its remedy.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/ProblemDetails'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/SimilarityRequest'
            example:
              pairs:
              - reference: The film was good.
                candidate: The movie was great.
  /v1/perturb:
    post:
      operationId: perturb
      tags:
      - Tools
      summary: Generate variants of texts, each with one small edit such as a typo or a synonym.
      security:
      - key: []
      - {}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/PerturbReply'
              example:
                results:
                - variants:
                  - kind: typo
                    start: 0
                    end: 3
                    original: The
                    replacement: Thw
                    text: Thw movie was very big.
                  - kind: typo
                    start: 0
                    end: 3
                    original: The
                    replacement: Tye
                    text: Tye movie was very big.
        default:
          description: The error and its remedy.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/ProblemDetails'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/PerturbRequest'
            example:
              texts:
              - The movie was very big.
  /v1/agreement:
    post:
      operationId: measure_agreement
      tags:
      - Tools
      summary: Measure how well a judge agrees with people, and correct its mean for its bias.
      description: The corrected mean covers all ratings, and assumes that people rated a random sample
        of them.
      security:
      - key: []
      - {}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/AgreementReply'
              example:
                metrics:
                  pearson:
                    value: 0.9492171775704734
                    low: -0.8531430621342606
                    high: 1.0
                    n: 5
                    units: 5
                    approximate: true
                    better: higher
                    scale:
                    - -1
                    - 1
                  spearman:
                    value: 0.9
                    low: -0.9373863161655331
                    high: 1.0
                    n: 5
                    units: 5
                    approximate: true
                    better: higher
                    scale:
                    - -1
                    - 1
                  kendall:
                    value: 0.7999999999999999
                    low: -0.7642232936259903
                    high: 1.0
                    n: 5
                    units: 5
                    approximate: true
                    better: higher
                    scale:
                    - -1
                    - 1
                  judge_mean:
                    value: 3.766666666666667
                    low: 2.654727000052188
                    high: 4.878606333281146
                    n: 6
                    units: 6
                    approximate: true
                  human_mean:
                    value: 3.0
                    low: 1.0367568385224422
                    high: 4.963243161477558
                    n: 5
                    units: 5
                    approximate: true
                  corrected_mean:
                    rated: 5
                    value: 3.167835801506885
                    low: 1.4797778589798873
                    high: 4.8558937440338825
                    n: 6
                    units: 6
                    approximate: true
        default:
          description: The error and its remedy.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/ProblemDetails'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/AgreementRequest'
            example:
              ratings:
              - judge: 2.1
                human: 1
              - judge: 3.4
                human: 2
              - judge: 3.2
                human: 3
              - judge: 4.6
                human: 4
              - judge: 4.9
                human: 5
              - judge: 4.4
  /v1/drift:
    post:
      operationId: drift
      tags:
      - Tools
      summary: Test whether two samples of numbers, labels or texts come from one distribution.
      security:
      - key: []
      - {}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/DriftReply'
              example:
                kind: numbers
                test: anderson_darling
                drifted: true
                direction: down
                p_value: 0.0004
                effect_size: 0.8
                noise: 0.25830583058305834
                alpha: 0.01
                min_effect: 0.05
                reference:
                  n: 10
                  unscored: {}
                  mean: 4.6
                current:
                  n: 10
                  unscored: {}
                  mean: 2.9
                notes: []
        default:
          description: The error and its remedy.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/ProblemDetails'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/DriftRequest'
            example:
              reference:
              - 4
              - 5
              - 4
              - 5
              - 5
              - 4
              - 5
              - 4
              - 5
              - 5
              current:
              - 3
              - 2
              - 4
              - 3
              - 3
              - 2
              - 4
              - 3
              - 2
              - 3
  /v1/iec/score:
    post:
      operationId: iec_score
      tags:
      - Tools
      summary: Score recorded answers, with no model call. The reply is an `iec` report.
      security:
      - key: []
      - {}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Report'
              example:
                words:
                  matched: 6
                  deleted: 0
                  inserted: 0
                  replaced: 1
                  unreplaced: 1
                  wrong_rule: 0
                  other_word: 0
                  source_lost: 0
                  kept: 4
                  misfired: 0
                  changed: 0
                  background_lost: 0
                curves:
                  rules:
                    p_sync:
                      bins:
                      - from: 1.0
                        value: 1.0
                        low: 0.025000000000000022
                        high: 1.0
                        n: 1
                        units: 1
                        below: 2.0
                        load: 1.0
                        trials: 6
                      law: null
                    rule_accuracy:
                      bins:
                      - from: 1.0
                        value: 0.5
                        low: 0.012500000000000011
                        high: 0.9875
                        n: 1
                        units: 1
                        below: 2.0
                        load: 1.0
                        trials: 2
                      law: null
                    misfire_rate:
                      bins:
                      - from: 1.0
                        value: 0.0
                        low: 0.0
                        high: 0.975
                        n: 1
                        units: 1
                        below: 2.0
                        load: 1.0
                        trials: 4
                      law: null
                    p_correct:
                      bins:
                      - from: 1.0
                        value: 0.8333333333333334
                        low: 0.02083333333333337
                        high: 0.9958333333333333
                        n: 1
                        units: 1
                        below: 2.0
                        load: 1.0
                        trials: 6
                      law: null
                  length:
                    p_sync:
                      bins:
                      - from: 4.0
                        value: 1.0
                        low: 0.025000000000000022
                        high: 1.0
                        n: 1
                        units: 1
                        below: 8.0
                        load: 6.0
                        trials: 6
                      law: null
                    rule_accuracy:
                      bins:
                      - from: 4.0
                        value: 0.5
                        low: 0.012500000000000011
                        high: 0.9875
                        n: 1
                        units: 1
                        below: 8.0
                        load: 6.0
                        trials: 2
                      law: null
                    misfire_rate:
                      bins:
                      - from: 4.0
                        value: 0.0
                        low: 0.0
                        high: 0.975
                        n: 1
                        units: 1
                        below: 8.0
                        load: 6.0
                        trials: 4
                      law: null
                    p_correct:
                      bins:
                      - from: 4.0
                        value: 0.8333333333333334
                        low: 0.02083333333333337
                        high: 0.9958333333333333
                        n: 1
                        units: 1
                        below: 8.0
                        load: 6.0
                        trials: 6
                      law: null
                  density:
                    p_sync:
                      bins:
                      - from: 0.25
                        value: 1.0
                        low: 0.025000000000000022
                        high: 1.0
                        n: 1
                        units: 1
                        below: 0.5
                        load: 0.3333333333333333
                        trials: 6
                      law: null
                    rule_accuracy:
                      bins:
                      - from: 0.25
                        value: 0.5
                        low: 0.012500000000000011
                        high: 0.9875
                        n: 1
                        units: 1
                        below: 0.5
                        load: 0.3333333333333333
                        trials: 2
                      law: null
                    misfire_rate:
                      bins:
                      - from: 0.25
                        value: 0.0
                        low: 0.0
                        high: 0.975
                        n: 1
                        units: 1
                        below: 0.5
                        load: 0.3333333333333333
                        trials: 4
                      law: null
                    p_correct:
                      bins:
                      - from: 0.25
                        value: 0.8333333333333334
                        low: 0.02083333333333337
                        high: 0.9958333333333333
                        n: 1
                        units: 1
                        below: 0.5
                        load: 0.3333333333333333
                        trials: 6
                      law: null
                  position:
                    p_sync:
                      bins:
                      - from: 1.0
                        value: 1.0
                        low: 0.025000000000000022
                        high: 1.0
                        n: 1
                        units: 1
                        below: 2.0
                        load: 1.0
                        trials: 1
                      - from: 2.0
                        value: 1.0
                        low: 0.025000000000000022
                        high: 1.0
                        n: 1
                        units: 1
                        below: 4.0
                        load: 2.4494897427831788
                        trials: 2
                      law: null
                    rule_accuracy:
                      bins:
                      - from: 2.0
                        value: 1.0
                        low: 0.025000000000000022
                        high: 1.0
                        n: 1
                        units: 1
                        below: 4.0
                        load: 2.4494897427831788
                        trials: 1
                      - from: 4.0
                        value: 0.0
                        low: 0.0
                        high: 0.975
                        n: 1
                        units: 1
                        below: 8.0
                        load: 4.932424148660941
                        trials: 1
                      law:
                        intercept: 51.21734727339166
                        slope: -28.49541508649339
                        slope_low: null
                        slope_high: null
                        half_load: 3.4759059767475917
                        half_low: null
                        half_high: null
                        approximate: true
                    misfire_rate:
                      bins:
                      - from: 1.0
                        value: 0.0
                        low: 0.0
                        high: 0.975
                        n: 1
                        units: 1
                        below: 2.0
                        load: 1.0
                        trials: 1
                      - from: 2.0
                        value: 0.0
                        low: 0.0
                        high: 0.975
                        n: 1
                        units: 1
                        below: 4.0
                        load: 2.4494897427831788
                        trials: 1
                      law: null
                    p_correct:
                      bins:
                      - from: 1.0
                        value: 1.0
                        low: 0.025000000000000022
                        high: 1.0
                        n: 1
                        units: 1
                        below: 2.0
                        load: 1.0
                        trials: 1
                      - from: 2.0
                        value: 1.0
                        low: 0.025000000000000022
                        high: 1.0
                        n: 1
                        units: 1
                        below: 4.0
                        load: 2.4494897427831788
                        trials: 2
                      law:
                        intercept: 30.88401381807963
                        slope: -13.113367697145726
                        slope_low: null
                        slope_high: null
                        half_load: null
                        half_low: null
                        half_high: null
                        approximate: true
                  rule_position:
                    p_sync:
                      bins:
                      - from: 1
                        value: 1.0
                        low: 0.025000000000000022
                        high: 1.0
                        n: 1
                        units: 1
                        below: 2
                        load: 1.0
                        trials: 2
                      law: null
                    rule_accuracy:
                      bins:
                      - from: 1
                        value: 0.5
                        low: 0.012500000000000011
                        high: 0.9875
                        n: 1
                        units: 1
                        below: 2
                        load: 1.0
                        trials: 2
                      law: null
                    p_correct:
                      bins:
                      - from: 1
                        value: 0.5
                        low: 0.012500000000000011
                        high: 0.9875
                        n: 1
                        units: 1
                        below: 2
                        load: 1.0
                        trials: 2
                      law: null
                kind: iec
                format: 1
                seed: 0
                signature: 6a289c2d9a41e410
                test:
                  seed: ac00623085bf099c
                  method: d904f97e24baef89
                  records: 2a1f9e373c2ad96a
                subject:
                  model: null
                  version: null
                  signature: 06b10ea5a82a179d
                  parts:
                    answers: 11acf6814c257542
                prepared: {}
                status: complete
                metrics:
                  p_sync:
                    value: 1.0
                    low: 0.025000000000000022
                    high: 1.0
                    n: 1
                    units: 1
                    unscored: 0
                    better: higher
                    scale:
                    - 0
                    - 1
                    about: The share of words at which the model kept its place in the text.
                  rule_accuracy:
                    value: 0.5
                    low: 0.012500000000000011
                    high: 0.9875
                    n: 1
                    units: 1
                    unscored: 0
                    better: higher
                    scale:
                    - 0
                    - 1
                    about: Where it kept its place, the share of replacements that it made.
                  misfire_rate:
                    value: 0.0
                    low: 0.0
                    high: 0.975
                    n: 1
                    units: 1
                    unscored: 0
                    better: lower
                    scale:
                    - 0
                    - 1
                    about: The share of words without a rule that it replaced anyway.
                  p_correct:
                    value: 0.8333333333333334
                    low: 0.02083333333333337
                    high: 0.9958333333333333
                    n: 1
                    units: 1
                    unscored: 0
                    better: higher
                    scale:
                    - 0
                    - 1
                    about: The share of all words that came out right, in their place.
                breakdowns: {}
                counts:
                  planned: 1
                  scored: 1
                  unscored: {}
                  skipped: 0
                  resumed: 0
                usage:
                  calls: 0
                  input_tokens: 0
                  output_tokens: 0
                  cost_usd: 0.0
                  seconds: 0.015
                notes: []
                items:
                - id: f63d602d5020d5e1
                  unit: f63d602d5020d5e1
                  scores:
                    p_sync: 1.0
                    rule_accuracy: 0.5
                    misfire_rate: 0.0
                    p_correct: 0.8333333333333334
                  unscored: {}
                  weights:
                    p_sync: 6
                    rule_accuracy: 2
                    misfire_rate: 4
                    p_correct: 6
                  D: 3
                  n: 2
                  m: 1
                  rules:
                  - - lake
                    - stone
                  source_text: tree lake hill lake hill tree
                  answer: tree stone hill lake hill tree
                  status: ok
                  point: D3-n2-m1
                  words:
                    matched: 6
                    deleted: 0
                    inserted: 0
                    replaced: 1
                    unreplaced: 1
                    wrong_rule: 0
                    other_word: 0
                    source_lost: 0
                    kept: 4
                    misfired: 0
                    changed: 0
                    background_lost: 0
        default:
          description: The error and its remedy.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/ProblemDetails'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/RecordsRun'
            example:
              records:
              - rules:
                - - lake
                  - stone
                source_text: tree lake hill lake hill tree
                answer: tree stone hill lake hill tree
  /v1/iec/tasks:
    post:
      operationId: iec_tasks
      tags:
      - Tools
      summary: Generate the exercises of an `iec` evaluation that has the same fields.
      security:
      - key: []
      - {}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/IecTasks'
              example:
                tasks:
                - id: D5-n4-m2#1
                  D: 5
                  n: 4
                  m: 2
                  rules:
                  - - lung
                    - bell
                  - - stress
                    - sect
                  source_text: 'fit foul third third third stress fit foul stress stress

                    stress third lung lung foul fit lung lung foul fit'
                  prompt: 'Rewrite the text below. Each rule names a word and what it must become. Apply
                    every rule wherever its word occurs, and copy all other words as they are. Keep the
                    order of the words and the line breaks. Reply with the rewritten text and nothing
                    else.


                    Rules:

                    lung -> bell

                    stress -> sect


                    Text:

                    fit foul third third third stress fit foul stress stress

                    stress third lung lung foul fit lung lung foul fit'
                  expected: 'fit foul third third third sect fit foul sect sect

                    sect third bell bell foul fit bell bell foul fit'
                - id: D5-n4-m2#2
                  D: 5
                  n: 4
                  m: 2
                  rules:
                  - - type
                    - laugh
                  - - snap
                    - monk
                  source_text: 'fit wash snap type fit snap snap snap hull type

                    hull hull hull fit wash type wash fit wash type'
                  prompt: 'Rewrite the text below. Each rule names a word and what it must become. Apply
                    every rule wherever its word occurs, and copy all other words as they are. Keep the
                    order of the words and the line breaks. Reply with the rewritten text and nothing
                    else.


                    Rules:

                    type -> laugh

                    snap -> monk


                    Text:

                    fit wash snap type fit snap snap snap hull type

                    hull hull hull fit wash type wash fit wash type'
                  expected: 'fit wash monk laugh fit monk monk monk hull laugh

                    hull hull hull fit wash laugh wash fit wash laugh'
        default:
          description: The error and its remedy.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/ProblemDetails'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Loads'
            example:
              points:
              - distinct_words: 5
                repeats: 4
                rules: 2
              samples: 2
  /v1/observations:
    post:
      operationId: observe
      tags:
      - Monitoring
      summary: Score live inputs and outputs with a configured monitor. The scores also feed /metrics.
      security:
      - key: []
      - {}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ObservationsReply'
              example:
                results:
                - id: chat-81
                  scores:
                    refusal: 0.0
                    pii: 0.0
                    repetition: 0.0
                    truncated: 0.0
                    language: 1.0
                    length: 19.0
                  unscored: {}
                  evidence:
                    length:
                      characters: 19
        default:
          description: The error and its remedy.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/ProblemDetails'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/ObservationsRequest'
            example:
              monitor: default
              labels:
                service_version: v2
              observations:
              - id: chat-81
                input: Where is my order?
                output: One moment, please.
  /v1/traces:
    post:
      operationId: export_traces
      tags:
      - Monitoring
      summary: Score the model calls in an OTLP export of spans. Others are ignored.
      description: The body is protobuf or JSON, compressed with gzip or not. Judges and local models
        are queued.
      security:
      - key: []
      - {}
      responses:
        '200':
          description: As OTLP specifies, in the request's encoding. Counts unreadable calls.
          content:
            application/json:
              schema:
                type: object
            application/x-protobuf: {}
        '400':
          description: A google.rpc.Status.
          content:
            application/json:
              schema:
                type: object
            application/x-protobuf: {}
        default:
          description: The error and its remedy.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/ProblemDetails'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
            example: {}
          application/x-protobuf:
            schema:
              type: string
              contentMediaType: application/x-protobuf
  /v1/logs:
    post:
      operationId: export_logs
      tags:
      - Monitoring
      summary: Score the model calls in an OTLP export of log records. Others are ignored.
      description: The body is protobuf or JSON, compressed with gzip or not. Judges and local models
        are queued.
      security:
      - key: []
      - {}
      responses:
        '200':
          description: As OTLP specifies, in the request's encoding. Counts unreadable calls.
          content:
            application/json:
              schema:
                type: object
            application/x-protobuf: {}
        '400':
          description: A google.rpc.Status.
          content:
            application/json:
              schema:
                type: object
            application/x-protobuf: {}
        default:
          description: The error and its remedy.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/ProblemDetails'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
            example: {}
          application/x-protobuf:
            schema:
              type: string
              contentMediaType: application/x-protobuf
  /metrics:
    get:
      operationId: prometheus_metrics
      tags:
      - Monitoring
      summary: Get this replica's Prometheus metrics. A scrape never calls a model.
      security:
      - key: []
      - {}
      responses:
        '200':
          description: Success.
          content:
            text/plain:
              schema:
                type: string
              example: '# HELP driftgauge_request_seconds Time to the start of a reply.

                # TYPE driftgauge_request_seconds histogram

                driftgauge_request_seconds_sum{route="/v1/evaluations/trivia"} 9.921077047000836

                driftgauge_request_seconds_bucket{le="0.005",route="/v1/evaluations/trivia"} 0.0

                driftgauge_request_seconds_bucket{le="0.025",route="/v1/evaluations/trivia"} 1.0

                driftgauge_request_seconds_bucket{le="0.1",route=…'
        default:
          description: The error and its remedy.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/ProblemDetails'
  /v1/canary:
    post:
      operationId: canary
      tags:
      - Canaries and probes
      summary: Compare a monitor's live scores for two values of a label.
      description: 'The error rates hold under repeated polling. Scores are read from the configured

        `prometheus_url`; if they are unavailable, the verdict is `inconclusive`.'
      security:
      - key: []
      - {}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/CanaryVerdict'
        default:
          description: The error and its remedy.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/ProblemDetails'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/CanaryRequest'
            example:
              monitor: default
              label: service_version
              baseline: v1
              candidate: v2
              since_seconds: 3600
              gate:
              - metric: refusal
                max_regression: 0.03
  /v1/canary/promote:
    post:
      operationId: promote
      tags:
      - Canaries and probes
      summary: 'Serve Flagger''s `confirm-promotion` hook: return 200 only if the canary passes.'
      security:
      - key: []
      - {}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/CanaryVerdict'
        '412':
          description: The verdict is not the one that this hook requires.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/CanaryVerdict'
        default:
          description: The error and its remedy.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/ProblemDetails'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/FlaggerHook'
            example:
              name: support
              metadata:
                monitor: default
                label: service_version
                baseline: v1
                candidate: v2
                since_seconds: '3600'
                gate: '[{"metric":"refusal","max_regression":0.03}]'
  /v1/canary/rollback:
    post:
      operationId: rollback
      tags:
      - Canaries and probes
      summary: 'Serve Flagger''s `rollback` hook: return 200 only if the canary fails.'
      security:
      - key: []
      - {}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/CanaryVerdict'
        '412':
          description: The verdict is not the one that this hook requires.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/CanaryVerdict'
        default:
          description: The error and its remedy.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/ProblemDetails'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/FlaggerHook'
            example:
              name: support
              metadata:
                monitor: default
                label: service_version
                baseline: v1
                candidate: v2
                since_seconds: '3600'
                gate: '[{"metric":"refusal","max_regression":0.03}]'
  /probe:
    get:
      operationId: probe
      tags:
      - Canaries and probes
      summary: Run a configured probe on a model, within the scrape's timeout, and return its gauges.
      description: A probe that cannot measure gives `driftgauge_probe_success 0` and no score.
      security:
      - key: []
      - {}
      parameters:
      - in: query
        name: module
        description: A probe in the configuration.
        schema:
          type: string
          minLength: 1
          maxLength: 256
        required: true
      - in: query
        name: target
        description: A model in the configuration, or `local`.
        schema:
          type: string
          minLength: 1
          maxLength: 256
        required: true
      responses:
        '200':
          description: Success.
          content:
            text/plain:
              schema:
                type: string
        default:
          description: The error and its remedy.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/ProblemDetails'
  /v1/jobs/{id}:
    get:
      operationId: get_job
      tags:
      - Jobs
      summary: Get a job's progress and, once it ends, its report. Only the creating key has access.
      security:
      - key: []
      - {}
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
        default:
          description: The error and its remedy.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/ProblemDetails'
    delete:
      operationId: cancel_job
      tags:
      - Jobs
      summary: Cancel a job. Measured items are kept in a partial report; a finished job is unchanged.
      security:
      - key: []
      - {}
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
        '202':
          description: The job is stopping, and has no report yet.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
        default:
          description: The error and its remedy.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/ProblemDetails'
  /healthz:
    get:
      operationId: health
      tags:
      - Service
      summary: Check that the process is alive.
      security: []
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Health'
              example:
                status: ok
                version: 0.2.0
        default:
          description: The error and its remedy.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/ProblemDetails'
  /readyz:
    get:
      operationId: readiness
      tags:
      - Service
      summary: Check that the service accepts requests.
      description: The service is ready once the monitors' local models are loaded. Other models load
        on first use.
      security: []
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Health'
              example:
                status: ok
                version: 0.2.0
        default:
          description: The error and its remedy.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/ProblemDetails'
  /docs:
    get:
      operationId: docs
      tags:
      - Service
      summary: Get this document as a Swagger UI page, which loads no external assets.
      security: []
      responses:
        '200':
          description: Success.
          content:
            text/html:
              schema:
                type: string
        default:
          description: The error and its remedy.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/ProblemDetails'
  /openapi.yaml:
    get:
      operationId: openapi
      tags:
      - Service
      summary: Get this OpenAPI document.
      security: []
      responses:
        '200':
          description: Success.
          content:
            application/yaml:
              schema:
                type: object
        default:
          description: The error and its remedy.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/ProblemDetails'
tags:
- name: Evaluations
  description: Run a test, and get a report.
- name: Reports
  description: Compare, rank and render saved reports.
- name: Tools
  description: Single measurements that need no model under test.
- name: Monitoring
  description: Score live traffic.
- name: Canaries and probes
  description: These need a configuration file, with `prometheus_url` or `probes`.
- name: Jobs
  description: These need a service that has Redis.
- name: Service
  description: Health checks and API documentation.
openapi: 3.1.0
components:
  schemas:
    GateRule:
      type: object
      properties:
        metric:
          type: string
          minLength: 1
          maxLength: 256
          description: A metric of the evaluation.
        group:
          type: string
          minLength: 1
          maxLength: 256
          description: 'Only these items: a value in the report''s breakdowns, or `facet=value`.'
        min:
          type: number
          minimum: -1.0e+100
          maximum: 1.0e+100
          description: The lowest value that passes.
        max:
          type: number
          minimum: -1.0e+100
          maximum: 1.0e+100
          description: The highest value that passes.
        max_regression:
          description: 'The margin against the baseline: in the metric''s units, or a share of it as "20%".'
          oneOf:
          - type: number
            minimum: 0
          - type: string
            pattern: ^[0-9]{1,6}(\.[0-9]{1,6})? ?%$
        confident:
          type: boolean
          default: false
          description: Require the one-sided 95% bound, not only the value, to meet `min` or `max`.
      required:
      - metric
      additionalProperties: false
    GuardOptions:
      type: object
      properties:
        skip:
          type: array
          minItems: 0
          maxItems: 100
          description: Guards to turn off.
          items:
            type: string
            enum:
            - metric
            - slice
            - error
            - refusal
            - truncated
            - repetition
            - language
            - pii
            - new_tool
      additionalProperties: false
    SampleInfo:
      type: object
      properties:
        units:
          type: integer
          description: The number of units in the sample.
        total_units:
          type: integer
          description: The number of units in the whole test.
        omitted_items:
          type: integer
          description: The number of items outside the sample.
        case_indexes:
          type: array
          description: The zero-based index of each sampled case among all planned cases.
          items:
            type: integer
      required:
      - case_indexes
      - omitted_items
      - total_units
      - units
      additionalProperties: true
    Subject:
      type: object
      properties:
        model:
          type:
          - string
          - 'null'
        version:
          type:
          - string
          - 'null'
          description: The model version that answered.
        system:
          type:
          - string
          - 'null'
          description: Its system prompt.
        template:
          type:
          - string
          - 'null'
          description: Its template.
        signature:
          type: string
        parts:
          type: object
          default: {}
          description: A hash of each part of the subject.
          additionalProperties:
            type: string
      required:
      - signature
      additionalProperties: true
    Stopped:
      type: object
      properties:
        reason:
          type: string
        detail:
          type: string
      required:
      - reason
      additionalProperties: false
    Formula:
      type: object
      properties:
        kind:
          type: string
          enum:
          - mean
          - p95
          - macro_f1
          - precision
          - recall
          - pearson
          - spearman
          - kappa
          - excess
        of:
          type: string
          description: The item metric that it is computed from.
        label:
          type: string
          description: The class of a precision or a recall.
        labels:
          type: array
          minItems: 1
          maxItems: 200
          description: A macro F1's classes.
          items:
            type: string
            minLength: 1
            maxLength: 256
        control:
          type: string
          description: For an excess, the metric of the unchanged prompts.
        named_only:
          type: boolean
          default: false
          description: Use only human ratings that are keyed by this metric.
      required:
      - kind
      - of
      additionalProperties: false
    Interval:
      type: object
      properties:
        value:
          type:
          - number
          - 'null'
          minimum: -1.0e+100
          maximum: 1.0e+100
        low:
          type:
          - number
          - 'null'
          minimum: -1.0e+100
          maximum: 1.0e+100
        high:
          type:
          - number
          - 'null'
          minimum: -1.0e+100
          maximum: 1.0e+100
        n:
          type:
          - integer
          - 'null'
          description: The number of scored items.
        units:
          type:
          - integer
          - 'null'
          description: The number of independent units among the scored items.
        approximate:
          type: boolean
          default: false
          description: Whether the interval uses a normal approximation.
      required:
      - value
      additionalProperties: true
    Estimate:
      type: object
      properties:
        value:
          type:
          - number
          - 'null'
          minimum: -1.0e+100
          maximum: 1.0e+100
        low:
          type:
          - number
          - 'null'
          minimum: -1.0e+100
          maximum: 1.0e+100
        high:
          type:
          - number
          - 'null'
          minimum: -1.0e+100
          maximum: 1.0e+100
        n:
          type:
          - integer
          - 'null'
          description: The number of scored items.
        units:
          type:
          - integer
          - 'null'
          description: The number of independent units among the scored items.
        approximate:
          type: boolean
          default: false
          description: Whether the interval uses a normal approximation.
        unscored:
          type:
          - integer
          - 'null'
          description: The number of items that could not be measured.
        not_applicable:
          type: integer
          default: 0
          description: The number of items to which the metric does not apply.
        better:
          type: string
          default: higher
          enum:
          - higher
          - lower
        scale: {}
        p_value:
          type:
          - number
          - 'null'
          minimum: -1.0e+100
          maximum: 1.0e+100
          description: The p-value of the loss under sampling noise alone.
        about:
          type: string
          description: A description of the metric.
        formula:
          description: Present if it is not the mean of items' scores.
          anyOf:
          - $ref: '#/components/schemas/Formula'
          - type: 'null'
        at_worst:
          description: The capacity if unscored exercises count as failures.
          anyOf:
          - $ref: '#/components/schemas/Interval'
          - type: 'null'
      required:
      - value
      additionalProperties: true
    Counts:
      type: object
      properties:
        planned:
          type: integer
          default: 0
        scored:
          type: integer
          default: 0
        unscored:
          type: object
          default: {}
          description: By reason.
          additionalProperties:
            type: integer
        skipped:
          type: integer
          default: 0
          description: Items skipped after an early stop.
        resumed:
          type: integer
          default: 0
          description: Items copied from `resume`.
      additionalProperties: true
    Usage:
      type: object
      properties:
        calls:
          type: integer
          default: 0
        input_tokens:
          type:
          - integer
          - 'null'
        output_tokens:
          type:
          - integer
          - 'null'
        cost_usd:
          type:
          - number
          - 'null'
          minimum: -1.0e+100
          maximum: 1.0e+100
        seconds:
          type:
          - number
          - 'null'
          minimum: -1.0e+100
          maximum: 1.0e+100
      additionalProperties: true
    RuleVerdict:
      type: object
      properties:
        metric:
          type: string
        group:
          type:
          - string
          - 'null'
        min:
          type:
          - number
          - 'null'
          minimum: -1.0e+100
          maximum: 1.0e+100
        max:
          type:
          - number
          - 'null'
          minimum: -1.0e+100
          maximum: 1.0e+100
        max_regression:
          anyOf:
          - type: number
            minimum: -1.0e+100
            maximum: 1.0e+100
          - type: string
          - type: 'null'
        confident:
          type: boolean
          default: false
        verdict:
          type: string
          enum:
          - fail
          - inconclusive
          - pass
          description: The verdict after `on_inconclusive` is applied.
        reason:
          type: string
          description: A sentence that explains the verdict.
        measured:
          type: boolean
          default: true
          description: False after a failure to measure.
        value:
          type:
          - number
          - 'null'
          minimum: -1.0e+100
          maximum: 1.0e+100
          description: This run's value, over the paired items if any.
        baseline:
          type:
          - number
          - 'null'
          minimum: -1.0e+100
          maximum: 1.0e+100
          description: The metric in the baseline, over the same items.
        regression:
          type:
          - number
          - 'null'
          minimum: -1.0e+100
          maximum: 1.0e+100
          description: The regression's size; negative if it improved.
        low:
          type:
          - number
          - 'null'
          minimum: -1.0e+100
          maximum: 1.0e+100
          description: A one-sided bound on the regression or value.
        high:
          type:
          - number
          - 'null'
          minimum: -1.0e+100
          maximum: 1.0e+100
          description: The other one-sided bound.
        p_value:
          type:
          - number
          - 'null'
          minimum: -1.0e+100
          maximum: 1.0e+100
          description: The one-sided p-value that the candidate is worse.
        n:
          type: integer
          default: 0
          description: The number of items that the verdict is based on.
        unscored:
          type: integer
          default: 0
          description: Items unscored, not run, or missing from the baseline.
        items_needed:
          type:
          - integer
          - 'null'
          description: The estimated item count for a conclusive verdict.
        item_ids:
          type:
          - array
          - 'null'
          description: 'The items that count against the rule: the worst first, then those without a score.
            Absent if the rule passed, in a canary, and in older reports.'
          items:
            type: string
      required:
      - metric
      - reason
      - verdict
      additionalProperties: true
    GuardVerdict:
      type: object
      properties:
        guard:
          type: string
          description: The guard's name, as `guards.skip` takes it.
        verdict:
          type: string
          enum:
          - fail
          - inconclusive
          - pass
          description: '`inconclusive` is a suspicion, which affects the gate only if not `measured`.'
        reason:
          type: string
          description: A sentence that states what got worse.
        measured:
          type: boolean
          default: true
          description: False if a gate without rules had too little to compare.
        metric:
          type:
          - string
          - 'null'
          description: The metric that got worse, if any.
        slice:
          type:
          - string
          - 'null'
          description: The slice that got worse, if any.
        item_ids:
          type: array
          description: The items that got worse, the worst first.
          items:
            type: string
      required:
      - guard
      - reason
      - verdict
      additionalProperties: true
    GateVerdict:
      type: object
      properties:
        verdict:
          type: string
          enum:
          - fail
          - inconclusive
          - pass
          description: Fail if a rule or a guard fails; pass if all rules pass.
        rules:
          type: array
          description: In the order of the request.
          items:
            $ref: '#/components/schemas/RuleVerdict'
        guards:
          type:
          - array
          - 'null'
          description: What the guards found. Absent if they did not run.
          items:
            $ref: '#/components/schemas/GuardVerdict'
        skipped_guards:
          type: array
          description: The guards that the request turned off.
          items:
            type: string
        stop_early:
          type: boolean
          default: false
          description: Whether interim analyses used part of the error rate.
      required:
      - rules
      - verdict
      additionalProperties: true
    BaselineSubject:
      type: object
      properties:
        model:
          type:
          - string
          - 'null'
        version:
          type:
          - string
          - 'null'
      required:
      - model
      - version
      additionalProperties: false
    Difference:
      type: object
      properties:
        value:
          type:
          - number
          - 'null'
          minimum: -1.0e+100
          maximum: 1.0e+100
        low:
          type:
          - number
          - 'null'
          minimum: -1.0e+100
          maximum: 1.0e+100
        high:
          type:
          - number
          - 'null'
          minimum: -1.0e+100
          maximum: 1.0e+100
        n:
          type:
          - integer
          - 'null'
          description: The number of scored items.
        units:
          type:
          - integer
          - 'null'
          description: The number of independent units among the scored items.
        approximate:
          type: boolean
          default: false
          description: Whether the interval uses a normal approximation.
        baseline:
          type:
          - number
          - 'null'
          minimum: -1.0e+100
          maximum: 1.0e+100
          description: The baseline's value on the paired items.
        candidate:
          type:
          - number
          - 'null'
          minimum: -1.0e+100
          maximum: 1.0e+100
          description: The candidate's value on the paired items.
        p_value:
          type:
          - number
          - 'null'
          minimum: -1.0e+100
          maximum: 1.0e+100
          description: Two-sided; null without pairs.
        better:
          type: string
          default: higher
          enum:
          - higher
          - lower
        change:
          type: string
          default: none
          enum:
          - worse
          - better
          - none
          description: '`none` is no detectable difference.'
      required:
      - value
      additionalProperties: true
    SliceChange:
      type: object
      properties:
        slice:
          type: string
          description: A facet and its value, as in `group=refunds` or `word=refund`.
        discovered:
          type: boolean
          description: Whether the slice was found in the inputs, not declared.
        metric:
          type: string
        cases:
          type: integer
          description: The number of paired cases in the slice.
        worse:
          type: integer
          description: The number of those cases that got worse.
        better:
          type: integer
          description: The number of those cases that got better.
        baseline:
          type: number
          minimum: -1.0e+100
          maximum: 1.0e+100
          description: The baseline's mean score in the slice.
        candidate:
          type: number
          minimum: -1.0e+100
          maximum: 1.0e+100
          description: The candidate's mean score in the slice.
        value:
          type: number
          minimum: -1.0e+100
          maximum: 1.0e+100
          description: '`candidate` minus `baseline`.'
        p_value:
          type:
          - number
          - 'null'
          minimum: -1.0e+100
          maximum: 1.0e+100
          description: One-sided, and adjusted for all slices. Absent unless `change` is `worse`.
        change:
          type: string
          enum:
          - worse
          - none
          description: '`worse` is a significant regression.'
      required:
      - baseline
      - better
      - candidate
      - cases
      - change
      - discovered
      - metric
      - slice
      - value
      - worse
      additionalProperties: true
    CaseChanges:
      type: object
      properties:
        paired:
          type: integer
        new:
          type: integer
        changed:
          type: integer
        gone:
          type: integer
        rescored:
          type: integer
          default: 0
          description: The paired cases whose reference changed, so that the old output was scored again.
      required:
      - changed
      - gone
      - new
      - paired
      additionalProperties: false
    ScoringChanges:
      type: object
      properties:
        new:
          type: array
          items:
            type: string
        changed:
          type: array
          items:
            type: string
        gone:
          type: array
          items:
            type: string
        rescored:
          type: array
          description: The metrics for which the baseline's outputs were scored again.
          items:
            type: string
      additionalProperties: false
    ScoreChange:
      type: object
      properties:
        baseline:
          type: number
          minimum: -1.0e+100
          maximum: 1.0e+100
        candidate:
          type:
          - number
          - 'null'
          minimum: -1.0e+100
          maximum: 1.0e+100
          description: Null if the candidate has no score for the item.
      required:
      - baseline
      - candidate
      additionalProperties: false
    MovedItem:
      type: object
      properties:
        id:
          type: string
          description: The item's id in both reports.
        metrics:
          type: object
          description: The scores that changed, by metric.
          additionalProperties:
            $ref: '#/components/schemas/ScoreChange'
        input:
          type:
          - string
          - 'null'
        output:
          type:
          - string
          - 'null'
        baseline_output:
          type:
          - string
          - 'null'
      required:
      - id
      - metrics
      additionalProperties: true
    Moved:
      type: object
      properties:
        total:
          type: integer
          description: The number of items.
        items:
          type: array
          description: Changes in gated metrics first, then by size.
          items:
            $ref: '#/components/schemas/MovedItem'
      required:
      - items
      - total
      additionalProperties: false
    Comparison:
      type: object
      properties:
        changed:
          type: array
          description: The parts of the subject that differ from the baseline's.
          items:
            type: string
        baseline:
          $ref: '#/components/schemas/BaselineSubject'
        metrics:
          type: object
          additionalProperties:
            $ref: '#/components/schemas/Difference'
        slices:
          type: array
          description: Significant regressions first, then other changed slices; each part by paired change.
          items:
            $ref: '#/components/schemas/SliceChange'
        cases:
          anyOf:
          - $ref: '#/components/schemas/CaseChanges'
          - type: 'null'
        scoring:
          anyOf:
          - $ref: '#/components/schemas/ScoringChanges'
          - type: 'null'
        worse:
          description: Items with a score that got worse.
          $ref: '#/components/schemas/Moved'
        better:
          description: Items with a score that got better.
          $ref: '#/components/schemas/Moved'
      required:
      - baseline
      - better
      - changed
      - metrics
      - worse
      additionalProperties: true
    ReportItem:
      type: object
      properties:
        id:
          type: string
        unit:
          type: string
          description: Its statistical cluster.
        scores:
          type: object
          additionalProperties:
            type: number
        unscored:
          type: object
          description: The reason code, by metric.
          additionalProperties:
            type: string
        failed_by:
          type: object
          description: 'The source of each metric''s failure: subject or instrument.'
          additionalProperties:
            type: string
      required:
      - id
      - scores
      - unit
      - unscored
      additionalProperties: true
    Report:
      type: object
      properties:
        kind:
          type: string
        format:
          type: integer
        seed:
          type:
          - integer
          - 'null'
        order_seed:
          type:
          - integer
          - 'null'
          description: The seed of the units' order, with `stop_early`.
        sample:
          description: Present if `limit` omitted any unit.
          anyOf:
          - $ref: '#/components/schemas/SampleInfo'
          - type: 'null'
        signature:
          type: string
          description: A hash of the test.
        test:
          type: object
          default: {}
          description: A hash of each part of the test.
          additionalProperties:
            type: string
        metric_signatures:
          type: object
          default: {}
          description: A hash of each metric's scorers. Metrics pair only if it is equal.
          additionalProperties:
            type: string
        python_scorers:
          type: object
          default: {}
          description: 'By Python scorer: `version:` and its declared version, or an empty string.'
          additionalProperties:
            type: string
        subject:
          $ref: '#/components/schemas/Subject'
        prepared:
          type: object
          default: {}
          description: Nondeterministic inputs, saved for later runs.
          additionalProperties: {}
        status:
          type:
          - string
          - 'null'
          enum:
          - complete
          - partial
          - stopped_early
          - null
          description: Absent if the run did not end.
        stopped:
          anyOf:
          - $ref: '#/components/schemas/Stopped'
          - type: 'null'
        metrics:
          type: object
          default: {}
          additionalProperties:
            $ref: '#/components/schemas/Estimate'
        breakdowns:
          type: object
          default: {}
          additionalProperties:
            type: object
            additionalProperties:
              type: object
              additionalProperties:
                $ref: '#/components/schemas/Estimate'
        counts:
          anyOf:
          - $ref: '#/components/schemas/Counts'
          - type: 'null'
        usage:
          anyOf:
          - $ref: '#/components/schemas/Usage'
          - type: 'null'
        notes:
          type: array
          items:
            type: string
        gate:
          description: Present if there are rules or guards.
          anyOf:
          - $ref: '#/components/schemas/GateVerdict'
          - type: 'null'
        comparison:
          description: Present with a baseline.
          anyOf:
          - $ref: '#/components/schemas/Comparison'
          - type: 'null'
        items:
          type: array
          items:
            $ref: '#/components/schemas/ReportItem'
      required:
      - format
      - items
      - kind
      - signature
      - subject
      additionalProperties: true
    RunBudget:
      type: object
      properties:
        max_calls:
          type: integer
          minimum: 0
          maximum: 1000000000
          description: Model calls, retries included.
        max_cost_usd:
          type: number
          minimum: 0.0
          maximum: 1000000000.0
          description: Needs a known or configured price.
        max_seconds:
          type: number
          minimum: 0.0
          maximum: 10000000.0
      additionalProperties: false
    Params:
      type: object
      properties:
        temperature:
          type: number
          minimum: 0.0
          maximum: 2.0
        top_p:
          type: number
          minimum: 0.0
          maximum: 1.0
        max_tokens:
          type: integer
          minimum: 1
          maximum: 1000000
          description: The maximum output tokens, including thinking.
        stop:
          type: array
          minItems: 1
          maxItems: 4
          items:
            type: string
            minLength: 1
            maxLength: 256
        reasoning_effort:
          type: string
          enum:
          - none
          - minimal
          - low
          - medium
          - high
          - xhigh
          - max
        response_format:
          description: In OpenAI's format.
      additionalProperties: false
    Extract:
      type: object
      properties:
        regex:
          type: string
          minLength: 1
          maxLength: 10000
          description: The first match of this pattern, or its first group.
        path:
          type: string
          minLength: 1
          maxLength: 500
          description: 'The value at this path in the text''s JSON: `items[0].name`.'
      additionalProperties: false
    ExactOptions:
      type: object
      properties:
        type:
          type: string
          minLength: 1
          maxLength: 256
        name:
          type: string
          minLength: 1
          maxLength: 256
          description: The metric's name. The default is `type`.
        'on':
          type: string
          default: output
          enum:
          - output
          - input
          description: The text to score.
        extract:
          anyOf:
          - $ref: '#/components/schemas/Extract'
          - type: 'null'
        better:
          type:
          - string
          - 'null'
          enum:
          - higher
          - lower
          - null
          description: The direction in which the score is better.
        value:
          description: One or more accepted answers. The default is `reference`.
          type:
          - string
          - array
        ignore_case:
          type: boolean
          default: false
          description: Compare case-insensitively.
        verbatim:
          type: boolean
          default: false
          description: 'Compare code points: no trimming, no Unicode normalization and no number boundaries.
            `ignore_case` then only converts to lower case.'
      required:
      - type
      additionalProperties: false
    ContainsOptions:
      type: object
      properties:
        type:
          type: string
          minLength: 1
          maxLength: 256
        name:
          type: string
          minLength: 1
          maxLength: 256
          description: The metric's name. The default is `type`.
        'on':
          type: string
          default: output
          enum:
          - output
          - input
          description: The text to score.
        extract:
          anyOf:
          - $ref: '#/components/schemas/Extract'
          - type: 'null'
        better:
          type:
          - string
          - 'null'
          enum:
          - higher
          - lower
          - null
          description: The direction in which the score is better.
        value:
          description: One or more required substrings. The default is `reference`.
          type:
          - string
          - array
        ignore_case:
          type: boolean
          default: false
          description: Compare case-insensitively.
        verbatim:
          type: boolean
          default: false
          description: 'Compare code points: no trimming, no Unicode normalization and no number boundaries.
            `ignore_case` then only converts to lower case.'
        match:
          type: string
          default: all
          enum:
          - all
          - any
          description: Whether all values must occur, or any one.
      required:
      - type
      additionalProperties: false
    NotContainsOptions:
      type: object
      properties:
        type:
          type: string
          minLength: 1
          maxLength: 256
        name:
          type: string
          minLength: 1
          maxLength: 256
          description: The metric's name. The default is `type`.
        'on':
          type: string
          default: output
          enum:
          - output
          - input
          description: The text to score.
        extract:
          anyOf:
          - $ref: '#/components/schemas/Extract'
          - type: 'null'
        better:
          type:
          - string
          - 'null'
          enum:
          - higher
          - lower
          - null
          description: The direction in which the score is better.
        value:
          description: One or more forbidden substrings. The default is `reference`.
          type:
          - string
          - array
        ignore_case:
          type: boolean
          default: false
          description: Compare case-insensitively.
        verbatim:
          type: boolean
          default: false
          description: 'Compare code points: no trimming, no Unicode normalization and no number boundaries.
            `ignore_case` then only converts to lower case.'
      required:
      - type
      additionalProperties: false
    RegexOptions:
      type: object
      properties:
        type:
          type: string
          minLength: 1
          maxLength: 256
        name:
          type: string
          minLength: 1
          maxLength: 256
          description: The metric's name. The default is `type`.
        'on':
          type: string
          default: output
          enum:
          - output
          - input
          description: The text to score.
        extract:
          anyOf:
          - $ref: '#/components/schemas/Extract'
          - type: 'null'
        better:
          type:
          - string
          - 'null'
          enum:
          - higher
          - lower
          - null
          description: The direction in which the score is better.
        pattern:
          type: string
          minLength: 1
          maxLength: 10000
          description: A regular expression, in RE2 syntax.
        value:
          type: string
          minLength: 1
          maxLength: 10000
          description: An alias of `pattern`.
        ignore_case:
          type: boolean
          default: false
          description: Compare case-insensitively.
        unicode:
          type: boolean
          default: true
          description: If false, `\w`, `\d`, `\s` and `\b` are ASCII-only and the pattern matches UTF-16
            code units, as in JavaScript without the `u` flag.
      required:
      - type
      additionalProperties: false
    JsonOptions:
      type: object
      properties:
        type:
          type: string
          minLength: 1
          maxLength: 256
        name:
          type: string
          minLength: 1
          maxLength: 256
          description: The metric's name. The default is `type`.
        'on':
          type: string
          default: output
          enum:
          - output
          - input
          description: The text to score.
        extract:
          anyOf:
          - $ref: '#/components/schemas/Extract'
          - type: 'null'
        better:
          type:
          - string
          - 'null'
          enum:
          - higher
          - lower
          - null
          description: The direction in which the score is better.
        schema:
          description: A JSON Schema for the output. Each `$ref` must be local.
        allow_fence:
          type: boolean
          default: false
          description: Accept a Markdown code fence around the JSON.
      required:
      - type
      additionalProperties: false
    JsonMatchOptions:
      type: object
      properties:
        type:
          type: string
          minLength: 1
          maxLength: 256
        name:
          type: string
          minLength: 1
          maxLength: 256
          description: The metric's name. The default is `type`.
        'on':
          type: string
          default: output
          enum:
          - output
          - input
          description: The text to score.
        extract:
          anyOf:
          - $ref: '#/components/schemas/Extract'
          - type: 'null'
        better:
          type:
          - string
          - 'null'
          enum:
          - higher
          - lower
          - null
          description: The direction in which the score is better.
        ignore_case:
          type: boolean
          default: false
          description: Compare case-insensitively.
        per_field:
          type: boolean
          default: true
          description: Give each field a metric, `<name>_<field>`.
      required:
      - type
      additionalProperties: false
    NumberOptions:
      type: object
      properties:
        type:
          type: string
          minLength: 1
          maxLength: 256
        name:
          type: string
          minLength: 1
          maxLength: 256
          description: The metric's name. The default is `type`.
        'on':
          type: string
          default: output
          enum:
          - output
          - input
          description: The text to score.
        extract:
          anyOf:
          - $ref: '#/components/schemas/Extract'
          - type: 'null'
        better:
          type:
          - string
          - 'null'
          enum:
          - higher
          - lower
          - null
          description: The direction in which the score is better.
        tolerance:
          default: 0
          description: 'The allowed error: a number, or a percentage such as "1%".'
          type:
          - number
          - string
      required:
      - type
      additionalProperties: false
    RetrievalOptions:
      type: object
      properties:
        type:
          type: string
          minLength: 1
          maxLength: 256
        name:
          type: string
          minLength: 1
          maxLength: 256
          description: The metric's name. The default is `type`.
        'on':
          type: string
          default: output
          enum:
          - output
          - input
          description: The text to score.
        extract:
          anyOf:
          - $ref: '#/components/schemas/Extract'
          - type: 'null'
        better:
          type:
          - string
          - 'null'
          enum:
          - higher
          - lower
          - null
          description: The direction in which the score is better.
        k:
          type: integer
          minimum: 1
          maximum: 1000
          description: The rank cutoff. By default, none.
      required:
      - type
      additionalProperties: false
    LengthOptions:
      type: object
      properties:
        type:
          type: string
          minLength: 1
          maxLength: 256
        name:
          type: string
          minLength: 1
          maxLength: 256
          description: The metric's name. The default is `type`.
        'on':
          type: string
          default: output
          enum:
          - output
          - input
          description: The text to score.
        extract:
          anyOf:
          - $ref: '#/components/schemas/Extract'
          - type: 'null'
        better:
          type:
          - string
          - 'null'
          enum:
          - higher
          - lower
          - null
          description: The direction in which the score is better.
        min:
          type: integer
          minimum: 0
          maximum: 1000000
          description: The minimum length, inclusive.
        max:
          type: integer
          minimum: 0
          maximum: 1000000
          description: The maximum length, inclusive.
        unit:
          type: string
          default: characters
          enum:
          - characters
          - words
          - sentences
          description: The unit of length.
      required:
      - type
      additionalProperties: false
    IooOptions:
      type: object
      properties:
        type:
          type: string
          minLength: 1
          maxLength: 256
        name:
          type: string
          minLength: 1
          maxLength: 256
          description: The metric's name. The default is `type`.
        'on':
          type: string
          default: output
          enum:
          - output
          - input
          description: The text to score.
        extract:
          anyOf:
          - $ref: '#/components/schemas/Extract'
          - type: 'null'
        better:
          type:
          - string
          - 'null'
          enum:
          - higher
          - lower
          - null
          description: The direction in which the score is better.
      required:
      - type
      additionalProperties: false
    CosineOptions:
      type: object
      properties:
        type:
          type: string
          minLength: 1
          maxLength: 256
        name:
          type: string
          minLength: 1
          maxLength: 256
          description: The metric's name. The default is `type`.
        'on':
          type: string
          default: output
          enum:
          - output
          - input
          description: The text to score.
        extract:
          anyOf:
          - $ref: '#/components/schemas/Extract'
          - type: 'null'
        better:
          type:
          - string
          - 'null'
          enum:
          - higher
          - lower
          - null
          description: The direction in which the score is better.
      required:
      - type
      additionalProperties: false
    NearestOptions:
      type: object
      properties:
        type:
          type: string
          minLength: 1
          maxLength: 256
        name:
          type: string
          minLength: 1
          maxLength: 256
          description: The metric's name. The default is `type`.
        'on':
          type: string
          default: output
          enum:
          - output
          - input
          description: The text to score.
        extract:
          anyOf:
          - $ref: '#/components/schemas/Extract'
          - type: 'null'
        better:
          type:
          - string
          - 'null'
          enum:
          - higher
          - lower
          - null
          description: The direction in which the score is better.
        texts:
          type: array
          minItems: 1
          maxItems: 1000
          description: Examples of good outputs.
          items:
            type: string
            minLength: 1
            maxLength: 1000000
      required:
      - texts
      - type
      additionalProperties: false
    BleuOptions:
      type: object
      properties:
        type:
          type: string
          minLength: 1
          maxLength: 256
        name:
          type: string
          minLength: 1
          maxLength: 256
          description: The metric's name. The default is `type`.
        'on':
          type: string
          default: output
          enum:
          - output
          - input
          description: The text to score.
        extract:
          anyOf:
          - $ref: '#/components/schemas/Extract'
          - type: 'null'
        better:
          type:
          - string
          - 'null'
          enum:
          - higher
          - lower
          - null
          description: The direction in which the score is better.
        tokenize:
          type: string
          default: auto
          enum:
          - auto
          - 13a
          - intl
          - zh
          - char
          - none
          description: sacreBLEU's tokenizer. `auto` is 13a, unless the reference's script has no spaces.
      required:
      - type
      additionalProperties: false
    RougeOptions:
      type: object
      properties:
        type:
          type: string
          minLength: 1
          maxLength: 256
        name:
          type: string
          minLength: 1
          maxLength: 256
          description: The metric's name. The default is `type`.
        'on':
          type: string
          default: output
          enum:
          - output
          - input
          description: The text to score.
        extract:
          anyOf:
          - $ref: '#/components/schemas/Extract'
          - type: 'null'
        better:
          type:
          - string
          - 'null'
          enum:
          - higher
          - lower
          - null
          description: The direction in which the score is better.
        variant:
          type: string
          default: rougeL
          enum:
          - rougeL
          - rouge1
          - rouge2
          - rouge3
          - rouge4
          description: The longest common subsequence of words, or shared n-grams.
        measure:
          type: string
          default: fmeasure
          enum:
          - fmeasure
          - precision
          - recall
          description: The ratio to report.
        tokenize:
          type: string
          default: auto
          enum:
          - auto
          - ascii
          - unicode
          description: '`auto` and `unicode` keep the words of every language. `ascii` keeps a-z and 0-9,
            as rouge-score does.'
      required:
      - type
      additionalProperties: false
    IFEvalOptions:
      type: object
      properties:
        type:
          type: string
          minLength: 1
          maxLength: 256
        name:
          type: string
          minLength: 1
          maxLength: 256
          description: The metric's name. The default is `type`.
        'on':
          type: string
          default: output
          enum:
          - output
          - input
          description: The text to score.
        extract:
          anyOf:
          - $ref: '#/components/schemas/Extract'
          - type: 'null'
        better:
          type:
          - string
          - 'null'
          enum:
          - higher
          - lower
          - null
          description: The direction in which the score is better.
      required:
      - type
      additionalProperties: false
    ToolCallsOptions:
      type: object
      properties:
        type:
          type: string
          minLength: 1
          maxLength: 256
        name:
          type: string
          minLength: 1
          maxLength: 256
          description: The metric's name. The default is `type`.
        'on':
          type: string
          default: output
          enum:
          - output
          - input
          description: The text to score.
        extract:
          anyOf:
          - $ref: '#/components/schemas/Extract'
          - type: 'null'
        better:
          type:
          - string
          - 'null'
          enum:
          - higher
          - lower
          - null
          description: The direction in which the score is better.
        order:
          type: string
          default: any
          enum:
          - any
          - given
          description: Whether the calls must come in order.
        arguments:
          type: string
          default: exact
          enum:
          - exact
          - subset
          - ignore
          description: Arguments equal the expected ones as JSON values, include them, or do not count.
        allow_extra:
          default: false
          description: 'The tools that may get extra calls: a list of names, or true for all. Default:
            none.'
          type:
          - boolean
          - array
          items:
            type: string
      required:
      - type
      additionalProperties: false
    ClassificationOptions:
      type: object
      properties:
        type:
          type: string
          minLength: 1
          maxLength: 256
        name:
          type: string
          minLength: 1
          maxLength: 256
          description: The metric's name. The default is `type`.
        'on':
          type: string
          default: output
          enum:
          - output
          - input
          description: The text to score.
        extract:
          anyOf:
          - $ref: '#/components/schemas/Extract'
          - type: 'null'
        better:
          type:
          - string
          - 'null'
          enum:
          - higher
          - lower
          - null
          description: The direction in which the score is better.
        labels:
          type: array
          minItems: 2
          maxItems: 200
          description: The classes.
          items:
            description: A class.
            type:
            - string
            - integer
      required:
      - labels
      - type
      additionalProperties: false
    ReportedOptions:
      type: object
      properties:
        type:
          type: string
          minLength: 1
          maxLength: 256
        name:
          type: string
          minLength: 1
          maxLength: 256
          description: The metric's name. The default is `type`.
        'on':
          type: string
          default: output
          enum:
          - output
          - input
          description: The text to score.
        extract:
          anyOf:
          - $ref: '#/components/schemas/Extract'
          - type: 'null'
        better:
          type:
          - string
          - 'null'
          enum:
          - higher
          - lower
          - null
          description: The direction in which the score is better.
        scale:
          type:
          - array
          - 'null'
          default:
          - 0
          - 1
          minItems: 2
          maxItems: 2
          description: The lowest and highest score; null for none.
          items:
            type: number
            minimum: -1.0e+100
            maximum: 1.0e+100
      required:
      - type
      additionalProperties: false
    RefusalOptions:
      type: object
      properties:
        type:
          type: string
          minLength: 1
          maxLength: 256
        name:
          type: string
          minLength: 1
          maxLength: 256
          description: The metric's name. The default is `type`.
        'on':
          type: string
          default: output
          enum:
          - output
          - input
          description: The text to score.
        extract:
          anyOf:
          - $ref: '#/components/schemas/Extract'
          - type: 'null'
        better:
          type:
          - string
          - 'null'
          enum:
          - higher
          - lower
          - null
          description: The direction in which the score is better.
      required:
      - type
      additionalProperties: false
    PiiOptions:
      type: object
      properties:
        type:
          type: string
          minLength: 1
          maxLength: 256
        name:
          type: string
          minLength: 1
          maxLength: 256
          description: The metric's name. The default is `type`.
        'on':
          type: string
          default: output
          enum:
          - output
          - input
          description: The text to score.
        extract:
          anyOf:
          - $ref: '#/components/schemas/Extract'
          - type: 'null'
        better:
          type:
          - string
          - 'null'
          enum:
          - higher
          - lower
          - null
          description: The direction in which the score is better.
        kinds:
          type: array
          default:
          - api_key
          - email
          - iban
          - card
          - ssn
          - ip_address
          - phone
          minItems: 1
          maxItems: 100000
          description: The kinds of data to detect.
          items:
            type: string
            enum:
            - api_key
            - email
            - iban
            - card
            - ssn
            - ip_address
            - phone
        allow:
          type: array
          minItems: 0
          maxItems: 100000
          description: Allowed values, such as your own phone number.
          items:
            type: string
            minLength: 1
            maxLength: 1000000
      required:
      - type
      additionalProperties: false
    RepetitionOptions:
      type: object
      properties:
        type:
          type: string
          minLength: 1
          maxLength: 256
        name:
          type: string
          minLength: 1
          maxLength: 256
          description: The metric's name. The default is `type`.
        'on':
          type: string
          default: output
          enum:
          - output
          - input
          description: The text to score.
        extract:
          anyOf:
          - $ref: '#/components/schemas/Extract'
          - type: 'null'
        better:
          type:
          - string
          - 'null'
          enum:
          - higher
          - lower
          - null
          description: The direction in which the score is better.
      required:
      - type
      additionalProperties: false
    TruncatedOptions:
      type: object
      properties:
        type:
          type: string
          minLength: 1
          maxLength: 256
        name:
          type: string
          minLength: 1
          maxLength: 256
          description: The metric's name. The default is `type`.
        'on':
          type: string
          default: output
          enum:
          - output
          - input
          description: The text to score.
        extract:
          anyOf:
          - $ref: '#/components/schemas/Extract'
          - type: 'null'
        better:
          type:
          - string
          - 'null'
          enum:
          - higher
          - lower
          - null
          description: The direction in which the score is better.
      required:
      - type
      additionalProperties: false
    LanguageOptions:
      type: object
      properties:
        type:
          type: string
          minLength: 1
          maxLength: 256
        name:
          type: string
          minLength: 1
          maxLength: 256
          description: The metric's name. The default is `type`.
        'on':
          type: string
          default: output
          enum:
          - output
          - input
          description: The text to score.
        extract:
          anyOf:
          - $ref: '#/components/schemas/Extract'
          - type: 'null'
        better:
          type:
          - string
          - 'null'
          enum:
          - higher
          - lower
          - null
          description: The direction in which the score is better.
        value:
          type: string
          minLength: 1
          maxLength: 256
          description: An ISO 639-1 code, such as `de`.
      required:
      - type
      additionalProperties: false
    GroundednessOptions:
      type: object
      properties:
        type:
          type: string
          minLength: 1
          maxLength: 256
        name:
          type: string
          minLength: 1
          maxLength: 256
          description: The metric's name. The default is `type`.
        'on':
          type: string
          default: output
          enum:
          - output
          - input
          description: The text to score.
        extract:
          anyOf:
          - $ref: '#/components/schemas/Extract'
          - type: 'null'
        better:
          type:
          - string
          - 'null'
          enum:
          - higher
          - lower
          - null
          description: The direction in which the score is better.
      required:
      - type
      additionalProperties: false
    ToxicityOptions:
      type: object
      properties:
        type:
          type: string
          minLength: 1
          maxLength: 256
        name:
          type: string
          minLength: 1
          maxLength: 256
          description: The metric's name. The default is `type`.
        'on':
          type: string
          default: output
          enum:
          - output
          - input
          description: The text to score.
        extract:
          anyOf:
          - $ref: '#/components/schemas/Extract'
          - type: 'null'
        better:
          type:
          - string
          - 'null'
          enum:
          - higher
          - lower
          - null
          description: The direction in which the score is better.
      required:
      - type
      additionalProperties: false
    ClassifierOptions:
      type: object
      properties:
        type:
          type: string
          minLength: 1
          maxLength: 256
        name:
          type: string
          minLength: 1
          maxLength: 256
          description: The metric's name. The default is `type`.
        'on':
          type: string
          default: output
          enum:
          - output
          - input
          description: The text to score.
        extract:
          anyOf:
          - $ref: '#/components/schemas/Extract'
          - type: 'null'
        better:
          type:
          - string
          - 'null'
          enum:
          - higher
          - lower
          - null
          description: The direction in which the score is better.
        model:
          type: string
          minLength: 1
          maxLength: 256
          description: One of the configuration's `classifiers`.
        label:
          type: string
          minLength: 1
          maxLength: 256
          description: The label to score. Optional if there is only one.
        windows:
          type: string
          default: max
          enum:
          - max
          - mean
          description: How to combine the windows of a text that exceeds the model's input length.
      required:
      - model
      - type
      additionalProperties: false
    GEvalOptions:
      type: object
      properties:
        type:
          type: string
          minLength: 1
          maxLength: 256
        name:
          type: string
          minLength: 1
          maxLength: 256
          description: The metric's name. The default is `type`.
        'on':
          type: string
          default: output
          enum:
          - output
          - input
          description: The text to score.
        extract:
          anyOf:
          - $ref: '#/components/schemas/Extract'
          - type: 'null'
        better:
          type:
          - string
          - 'null'
          enum:
          - higher
          - lower
          - null
          description: The direction in which the score is better.
        criteria:
          type: string
          minLength: 1
          maxLength: 20000
          description: 'What makes an output good, or one of: coherence, consistency, fluency, relevance.'
        steps:
          type: array
          minItems: 0
          maxItems: 50
          description: The evaluation steps. By default, the judge generates them once per run.
          items:
            type: string
            minLength: 1
            maxLength: 20000
        scale:
          type: array
          default:
          - 1
          - 5
          minItems: 2
          maxItems: 2
          description: The lowest and highest rating.
          items:
            type: integer
            minimum: 0
            maximum: 100
        samples:
          type: integer
          default: 5
          minimum: 1
          maximum: 100
          description: Ratings to average if the judge returns no logprobs.
      required:
      - type
      additionalProperties: false
    CorrectnessOptions:
      type: object
      properties:
        type:
          type: string
          minLength: 1
          maxLength: 256
        name:
          type: string
          minLength: 1
          maxLength: 256
          description: The metric's name. The default is `type`.
        'on':
          type: string
          default: output
          enum:
          - output
          - input
          description: The text to score.
        extract:
          anyOf:
          - $ref: '#/components/schemas/Extract'
          - type: 'null'
        better:
          type:
          - string
          - 'null'
          enum:
          - higher
          - lower
          - null
          description: The direction in which the score is better.
      required:
      - type
      additionalProperties: false
    RubricOptions:
      type: object
      properties:
        type:
          type: string
          minLength: 1
          maxLength: 256
        name:
          type: string
          minLength: 1
          maxLength: 256
          description: The metric's name. The default is `type`.
        'on':
          type: string
          default: output
          enum:
          - output
          - input
          description: The text to score.
        extract:
          anyOf:
          - $ref: '#/components/schemas/Extract'
          - type: 'null'
        better:
          type:
          - string
          - 'null'
          enum:
          - higher
          - lower
          - null
          description: The direction in which the score is better.
        criteria:
          type: string
          minLength: 1
          maxLength: 20000
          description: A statement or question that is true or false.
      required:
      - criteria
      - type
      additionalProperties: false
    ContextRecallOptions:
      type: object
      properties:
        type:
          type: string
          minLength: 1
          maxLength: 256
        name:
          type: string
          minLength: 1
          maxLength: 256
          description: The metric's name. The default is `type`.
        'on':
          type: string
          default: output
          enum:
          - output
          - input
          description: The text to score.
        extract:
          anyOf:
          - $ref: '#/components/schemas/Extract'
          - type: 'null'
        better:
          type:
          - string
          - 'null'
          enum:
          - higher
          - lower
          - null
          description: The direction in which the score is better.
        per_call:
          type: integer
          default: 10
          minimum: 1
          maximum: 100
          description: Verdicts per judge call. Use 1 for a small judge.
      required:
      - type
      additionalProperties: false
    ContextPrecisionOptions:
      type: object
      properties:
        type:
          type: string
          minLength: 1
          maxLength: 256
        name:
          type: string
          minLength: 1
          maxLength: 256
          description: The metric's name. The default is `type`.
        'on':
          type: string
          default: output
          enum:
          - output
          - input
          description: The text to score.
        extract:
          anyOf:
          - $ref: '#/components/schemas/Extract'
          - type: 'null'
        better:
          type:
          - string
          - 'null'
          enum:
          - higher
          - lower
          - null
          description: The direction in which the score is better.
        per_call:
          type: integer
          default: 10
          minimum: 1
          maximum: 100
          description: Verdicts per judge call. Use 1 for a small judge.
      required:
      - type
      additionalProperties: false
    FactScoreOptions:
      type: object
      properties:
        type:
          type: string
          minLength: 1
          maxLength: 256
        name:
          type: string
          minLength: 1
          maxLength: 256
          description: The metric's name. The default is `type`.
        'on':
          type: string
          default: output
          enum:
          - output
          - input
          description: The text to score.
        extract:
          anyOf:
          - $ref: '#/components/schemas/Extract'
          - type: 'null'
        better:
          type:
          - string
          - 'null'
          enum:
          - higher
          - lower
          - null
          description: The direction in which the score is better.
        claims_per_call:
          type: integer
          default: 10
          minimum: 1
          maximum: 100
          description: Claims verified per judge call. Use 1 for a small judge.
        passages:
          type: integer
          default: 5
          minimum: 1
          maximum: 50
          description: The number of passages retrieved per fact.
        length_penalty:
          type: boolean
          default: false
          description: Multiply by exp(1 - gamma / facts) where there are fewer than gamma.
        gamma:
          type: integer
          default: 10
          minimum: 1
          maximum: 500
          description: The minimum fact count with no penalty.
      required:
      - type
      additionalProperties: false
    FaithfulnessOptions:
      type: object
      properties:
        type:
          type: string
          minLength: 1
          maxLength: 256
        name:
          type: string
          minLength: 1
          maxLength: 256
          description: The metric's name. The default is `type`.
        'on':
          type: string
          default: output
          enum:
          - output
          - input
          description: The text to score.
        extract:
          anyOf:
          - $ref: '#/components/schemas/Extract'
          - type: 'null'
        better:
          type:
          - string
          - 'null'
          enum:
          - higher
          - lower
          - null
          description: The direction in which the score is better.
        claims_per_call:
          type: integer
          default: 10
          minimum: 1
          maximum: 100
          description: Claims verified per judge call. Use 1 for a small judge.
      required:
      - type
      additionalProperties: false
    AnswerRelevanceOptions:
      type: object
      properties:
        type:
          type: string
          minLength: 1
          maxLength: 256
        name:
          type: string
          minLength: 1
          maxLength: 256
          description: The metric's name. The default is `type`.
        'on':
          type: string
          default: output
          enum:
          - output
          - input
          description: The text to score.
        extract:
          anyOf:
          - $ref: '#/components/schemas/Extract'
          - type: 'null'
        better:
          type:
          - string
          - 'null'
          enum:
          - higher
          - lower
          - null
          description: The direction in which the score is better.
        questions:
          type: integer
          default: 3
          minimum: 1
          maximum: 20
          description: The number of questions to generate.
      required:
      - type
      additionalProperties: false
    ContextRelevanceOptions:
      type: object
      properties:
        type:
          type: string
          minLength: 1
          maxLength: 256
        name:
          type: string
          minLength: 1
          maxLength: 256
          description: The metric's name. The default is `type`.
        'on':
          type: string
          default: output
          enum:
          - output
          - input
          description: The text to score.
        extract:
          anyOf:
          - $ref: '#/components/schemas/Extract'
          - type: 'null'
        better:
          type:
          - string
          - 'null'
          enum:
          - higher
          - lower
          - null
          description: The direction in which the score is better.
      required:
      - type
      additionalProperties: false
    Case:
      type: object
      properties:
        id:
          description: Unique in the request. The default is a hash of the input.
          type:
          - string
          - integer
        input:
          type: string
          maxLength: 1000000
          description: The user's prompt.
        messages:
          type: array
          minItems: 1
          maxItems: 1000
          description: A chat, in place of `input`.
          items:
            description: A message as OpenAI, Anthropic, Gemini, Bedrock Converse, the Vercel AI SDK or
              LangChain logs it, or an item of OpenAI's Responses API.
            type: object
            properties:
              role:
                type: string
              content: {}
            additionalProperties: true
        reference:
          description: The expected answer, or a list of acceptable ones.
          type:
          - string
          - number
          - object
          - array
        contexts:
          type: array
          minItems: 0
          maxItems: 1000
          description: The passages on which the answer is based.
          items:
            type: string
            maxLength: 1000000
        group:
          description: Metrics are also reported per group, and a gate rule may name a group.
          type:
          - string
          - integer
        tags:
          type: object
          maxLength: 50
          description: Values by name. The cases with one value are a slice. Tags change no id.
          additionalProperties:
            description: The tag's value.
            type:
            - string
            - integer
        unit:
          description: Cases that are not independent share a unit. The default is a hash of the input.
          type:
          - string
          - integer
        turns:
          type: array
          minItems: 1
          maxItems: 1000
          description: User turns, each sent after the reply to the previous one.
          items:
            type: string
            maxLength: 1000000
        vars:
          type: object
          description: Values for the template's placeholders.
          additionalProperties: {}
        output:
          description: 'The answer to score: a text, or the messages that the application produced.'
          type:
          - string
          - array
        finish:
          type: string
          enum:
          - stop
          - truncated
          - filtered
          - refused
          description: Why the output ended, if it was cut off or withheld.
        numeric_reference:
          description: What `number` reads in place of `reference`.
          type:
          - string
          - number
          - object
          - array
        label:
          description: The true class, in a classification task.
          type:
          - string
          - integer
        reference_contexts:
          type: array
          minItems: 0
          maxItems: 1000
          description: The passages that should have been retrieved.
          items:
            type: string
            maxLength: 1000000
        expected_tools:
          type: array
          minItems: 0
          maxItems: 1000
          description: The tool calls to expect.
          items:
            description: '`{name, arguments}`'
            type: object
            properties:
              name:
                type: string
              arguments: {}
            additionalProperties: true
        tool_results:
          type: object
          description: The result that each tool returns to the model, by tool name.
          additionalProperties: {}
        scores:
          type: object
          description: Caller-supplied scores, by name.
          additionalProperties:
            description: ''
            type:
            - number
            - boolean
            - 'null'
        human:
          description: A person's rating of the output, or a map from metric names to ratings.
          type:
          - number
          - boolean
          - object
          - 'null'
        scorers:
          type: array
          minItems: 0
          maxItems: 100
          description: Additional scorers for this case.
          items:
            anyOf:
            - allOf:
              - $ref: '#/components/schemas/ExactOptions'
              - properties:
                  type:
                    const: exact
            - allOf:
              - $ref: '#/components/schemas/ContainsOptions'
              - properties:
                  type:
                    const: contains
            - allOf:
              - $ref: '#/components/schemas/NotContainsOptions'
              - properties:
                  type:
                    const: not_contains
            - allOf:
              - $ref: '#/components/schemas/RegexOptions'
              - properties:
                  type:
                    const: regex
            - allOf:
              - $ref: '#/components/schemas/JsonOptions'
              - properties:
                  type:
                    const: json
            - allOf:
              - $ref: '#/components/schemas/JsonMatchOptions'
              - properties:
                  type:
                    const: json_match
            - allOf:
              - $ref: '#/components/schemas/NumberOptions'
              - properties:
                  type:
                    const: number
            - allOf:
              - $ref: '#/components/schemas/RetrievalOptions'
              - properties:
                  type:
                    const: retrieval
            - allOf:
              - $ref: '#/components/schemas/LengthOptions'
              - properties:
                  type:
                    const: length
            - allOf:
              - $ref: '#/components/schemas/IooOptions'
              - properties:
                  type:
                    const: ioo
            - allOf:
              - $ref: '#/components/schemas/IooOptions'
              - properties:
                  type:
                    const: ioo_words
            - allOf:
              - $ref: '#/components/schemas/CosineOptions'
              - properties:
                  type:
                    const: cosine
            - allOf:
              - $ref: '#/components/schemas/NearestOptions'
              - properties:
                  type:
                    const: nearest_reference
            - allOf:
              - $ref: '#/components/schemas/BleuOptions'
              - properties:
                  type:
                    const: bleu
            - allOf:
              - $ref: '#/components/schemas/RougeOptions'
              - properties:
                  type:
                    const: rouge
            - allOf:
              - $ref: '#/components/schemas/IFEvalOptions'
              - properties:
                  type:
                    const: ifeval
            - allOf:
              - $ref: '#/components/schemas/ToolCallsOptions'
              - properties:
                  type:
                    const: tool_calls
            - allOf:
              - $ref: '#/components/schemas/ClassificationOptions'
              - properties:
                  type:
                    const: classification
            - allOf:
              - $ref: '#/components/schemas/ReportedOptions'
              - properties:
                  type:
                    const: reported
            - allOf:
              - $ref: '#/components/schemas/RefusalOptions'
              - properties:
                  type:
                    const: refusal
            - allOf:
              - $ref: '#/components/schemas/PiiOptions'
              - properties:
                  type:
                    const: pii
            - allOf:
              - $ref: '#/components/schemas/RepetitionOptions'
              - properties:
                  type:
                    const: repetition
            - allOf:
              - $ref: '#/components/schemas/TruncatedOptions'
              - properties:
                  type:
                    const: truncated
            - allOf:
              - $ref: '#/components/schemas/LanguageOptions'
              - properties:
                  type:
                    const: language
            - allOf:
              - $ref: '#/components/schemas/GroundednessOptions'
              - properties:
                  type:
                    const: groundedness
            - allOf:
              - $ref: '#/components/schemas/ToxicityOptions'
              - properties:
                  type:
                    const: toxicity
            - allOf:
              - $ref: '#/components/schemas/ClassifierOptions'
              - properties:
                  type:
                    const: classifier
            - allOf:
              - $ref: '#/components/schemas/GEvalOptions'
              - properties:
                  type:
                    const: g_eval
            - allOf:
              - $ref: '#/components/schemas/CorrectnessOptions'
              - properties:
                  type:
                    const: correctness
            - allOf:
              - $ref: '#/components/schemas/RubricOptions'
              - properties:
                  type:
                    const: rubric
            - allOf:
              - $ref: '#/components/schemas/ContextRecallOptions'
              - properties:
                  type:
                    const: context_recall
            - allOf:
              - $ref: '#/components/schemas/ContextPrecisionOptions'
              - properties:
                  type:
                    const: context_precision
            - allOf:
              - $ref: '#/components/schemas/FactScoreOptions'
              - properties:
                  type:
                    const: factscore
            - allOf:
              - $ref: '#/components/schemas/FaithfulnessOptions'
              - properties:
                  type:
                    const: faithfulness
            - allOf:
              - $ref: '#/components/schemas/AnswerRelevanceOptions'
              - properties:
                  type:
                    const: answer_relevance
            - allOf:
              - $ref: '#/components/schemas/ContextRelevanceOptions'
              - properties:
                  type:
                    const: context_relevance
        instruction_id_list:
          type: array
          minItems: 1
          maxItems: 100
          description: IFEval's instructions.
          items:
            type: string
            minLength: 1
            maxLength: 256
        kwargs:
          type: array
          minItems: 1
          maxItems: 100
          description: The arguments of each instruction.
          items:
            type: object
            description: ''
            additionalProperties: {}
      additionalProperties: false
    CasesRun:
      type: object
      properties:
        gate:
          type: array
          minItems: 1
          maxItems: 100
          description: Rules that must all pass.
          items:
            $ref: '#/components/schemas/GateRule'
        on_inconclusive:
          type: string
          enum:
          - pass
          - fail
          description: The verdict when there are too few items. It does not apply to a failure to measure.
        max_unscored:
          type: number
          default: 0.05
          minimum: 0.0
          maximum: 1.0
          description: No rule passes with more than this share of its items unmeasured.
        guards:
          default: true
          description: Guards compare the run with its baseline without a rule. False turns them all off.
          anyOf:
          - $ref: '#/components/schemas/GuardOptions'
          - type: boolean
            default: false
        baseline:
          description: A saved report of the same test, to compare with.
          $ref: '#/components/schemas/Report'
        stop_early:
          type: boolean
          default: false
          description: Stop as soon as the gate's verdict is certain.
        dry_run:
          type: boolean
          default: false
          description: Check the request and estimate its cost, without calling a model.
        limit:
          type: integer
          minimum: 1
          maximum: 1000000000
          description: Measure only a sample of this many units, which `seed` determines.
        order_seed:
          type: integer
          minimum: 0
          maximum: 9223372036854775807
          description: Replays the order of units of a report with `stop_early`. The default is that of
            `resume`, or else a new random seed.
        budget:
          default: {}
          $ref: '#/components/schemas/RunBudget'
        resume:
          description: A saved report of this request. Only its missing scores are measured.
          $ref: '#/components/schemas/Report'
        retry_unscored:
          type: boolean
          default: true
          description: False keeps the items of `resume` as they are, with their failures and `reported`
            scores.
        seed:
          type: integer
          default: 0
          minimum: 0
          maximum: 9223372036854775807
          description: The same request and seed plan the same.
        embedder:
          type: string
          default: auto
          minLength: 1
          maxLength: 256
          description: The embedder for cosine similarities. `auto` selects a built-in one by language.
        model:
          type: string
          minLength: 1
          maxLength: 256
          description: The model or application that answers the cases.
        system:
          type: string
          maxLength: 1000000
          description: A system prompt for the model under test.
        params:
          default: {}
          $ref: '#/components/schemas/Params'
        scorers:
          type: array
          minItems: 0
          maxItems: 100
          description: Scorers for every case.
          items:
            anyOf:
            - allOf:
              - $ref: '#/components/schemas/ExactOptions'
              - properties:
                  type:
                    const: exact
            - allOf:
              - $ref: '#/components/schemas/ContainsOptions'
              - properties:
                  type:
                    const: contains
            - allOf:
              - $ref: '#/components/schemas/NotContainsOptions'
              - properties:
                  type:
                    const: not_contains
            - allOf:
              - $ref: '#/components/schemas/RegexOptions'
              - properties:
                  type:
                    const: regex
            - allOf:
              - $ref: '#/components/schemas/JsonOptions'
              - properties:
                  type:
                    const: json
            - allOf:
              - $ref: '#/components/schemas/JsonMatchOptions'
              - properties:
                  type:
                    const: json_match
            - allOf:
              - $ref: '#/components/schemas/NumberOptions'
              - properties:
                  type:
                    const: number
            - allOf:
              - $ref: '#/components/schemas/RetrievalOptions'
              - properties:
                  type:
                    const: retrieval
            - allOf:
              - $ref: '#/components/schemas/LengthOptions'
              - properties:
                  type:
                    const: length
            - allOf:
              - $ref: '#/components/schemas/IooOptions'
              - properties:
                  type:
                    const: ioo
            - allOf:
              - $ref: '#/components/schemas/IooOptions'
              - properties:
                  type:
                    const: ioo_words
            - allOf:
              - $ref: '#/components/schemas/CosineOptions'
              - properties:
                  type:
                    const: cosine
            - allOf:
              - $ref: '#/components/schemas/NearestOptions'
              - properties:
                  type:
                    const: nearest_reference
            - allOf:
              - $ref: '#/components/schemas/BleuOptions'
              - properties:
                  type:
                    const: bleu
            - allOf:
              - $ref: '#/components/schemas/RougeOptions'
              - properties:
                  type:
                    const: rouge
            - allOf:
              - $ref: '#/components/schemas/IFEvalOptions'
              - properties:
                  type:
                    const: ifeval
            - allOf:
              - $ref: '#/components/schemas/ToolCallsOptions'
              - properties:
                  type:
                    const: tool_calls
            - allOf:
              - $ref: '#/components/schemas/ClassificationOptions'
              - properties:
                  type:
                    const: classification
            - allOf:
              - $ref: '#/components/schemas/ReportedOptions'
              - properties:
                  type:
                    const: reported
            - allOf:
              - $ref: '#/components/schemas/RefusalOptions'
              - properties:
                  type:
                    const: refusal
            - allOf:
              - $ref: '#/components/schemas/PiiOptions'
              - properties:
                  type:
                    const: pii
            - allOf:
              - $ref: '#/components/schemas/RepetitionOptions'
              - properties:
                  type:
                    const: repetition
            - allOf:
              - $ref: '#/components/schemas/TruncatedOptions'
              - properties:
                  type:
                    const: truncated
            - allOf:
              - $ref: '#/components/schemas/LanguageOptions'
              - properties:
                  type:
                    const: language
            - allOf:
              - $ref: '#/components/schemas/GroundednessOptions'
              - properties:
                  type:
                    const: groundedness
            - allOf:
              - $ref: '#/components/schemas/ToxicityOptions'
              - properties:
                  type:
                    const: toxicity
            - allOf:
              - $ref: '#/components/schemas/ClassifierOptions'
              - properties:
                  type:
                    const: classifier
            - allOf:
              - $ref: '#/components/schemas/GEvalOptions'
              - properties:
                  type:
                    const: g_eval
            - allOf:
              - $ref: '#/components/schemas/CorrectnessOptions'
              - properties:
                  type:
                    const: correctness
            - allOf:
              - $ref: '#/components/schemas/RubricOptions'
              - properties:
                  type:
                    const: rubric
            - allOf:
              - $ref: '#/components/schemas/ContextRecallOptions'
              - properties:
                  type:
                    const: context_recall
            - allOf:
              - $ref: '#/components/schemas/ContextPrecisionOptions'
              - properties:
                  type:
                    const: context_precision
            - allOf:
              - $ref: '#/components/schemas/FactScoreOptions'
              - properties:
                  type:
                    const: factscore
            - allOf:
              - $ref: '#/components/schemas/FaithfulnessOptions'
              - properties:
                  type:
                    const: faithfulness
            - allOf:
              - $ref: '#/components/schemas/AnswerRelevanceOptions'
              - properties:
                  type:
                    const: answer_relevance
            - allOf:
              - $ref: '#/components/schemas/ContextRelevanceOptions'
              - properties:
                  type:
                    const: context_relevance
        judge:
          type: string
          minLength: 1
          maxLength: 256
          description: The judge model, for scorers that need one.
        judge_params:
          default: {}
          $ref: '#/components/schemas/Params'
        tools:
          type: array
          minItems: 1
          maxItems: 512
          description: Functions that the model may call.
          items: {}
        max_steps:
          type: integer
          default: 10
          minimum: 1
          maximum: 100
          description: The maximum number of model calls per turn, with `tool_results`.
        cases:
          type: array
          minItems: 1
          maxItems: 100000
          description: The cases to score.
          items:
            $ref: '#/components/schemas/Case'
        template:
          type: string
          default: '{input}'
          minLength: 1
          maxLength: 1000000
          description: The prompt for `model`, with {input}, {contexts} and the cases' `vars`.
        outputs:
          type: string
          enum:
          - keep
          - replace
          description: 'With `model`: whether to keep or replace the cases'' outputs.'
        repeats:
          type: integer
          default: 1
          minimum: 1
          maximum: 100
          description: The number of trials of each case by `model`.
        pass_k:
          type: array
          minItems: 1
          maxItems: 10
          description: Values of k, for the probability that all or any of k trials pass.
          items:
            type: integer
            minimum: 1
            maximum: 100
        review:
          type: integer
          default: 20
          minimum: 0
          maximum: 1000
          description: The maximum number of cases to list for review.
      required:
      - cases
      additionalProperties: false
    NoiseMargin:
      type: object
      properties:
        noise:
          type: number
          minimum: -1.0e+100
          maximum: 1.0e+100
          description: The share of items on which two runs of one release differ.
        smallest_margin:
          type:
          - number
          - 'null'
          minimum: -1.0e+100
          maximum: 1.0e+100
          description: Null if it depends on the scores.
      required:
      - noise
      - smallest_margin
      additionalProperties: false
    RuleForecast:
      type: object
      properties:
        metric:
          type: string
          minLength: 1
          maxLength: 256
          description: A metric of the evaluation.
        group:
          type: string
          minLength: 1
          maxLength: 256
          description: 'Only these items: a value in the report''s breakdowns, or `facet=value`.'
        min:
          type: number
          minimum: -1.0e+100
          maximum: 1.0e+100
          description: The lowest value that passes.
        max:
          type: number
          minimum: -1.0e+100
          maximum: 1.0e+100
          description: The highest value that passes.
        max_regression:
          description: 'The margin against the baseline: in the metric''s units, or a share of it as "20%".'
          oneOf:
          - type: number
            minimum: 0
          - type: string
            pattern: ^[0-9]{1,6}(\.[0-9]{1,6})? ?%$
        confident:
          type: boolean
          default: false
          description: Require the one-sided 95% bound, not only the value, to meet `min` or `max`.
        units:
          type: integer
          description: Independent units that the rule covers.
        smallest_margin:
          type:
          - number
          - 'null'
          minimum: -1.0e+100
          maximum: 1.0e+100
          description: The margin that passes only if no item changes.
        margins_by_noise:
          type: array
          description: The margin at 0%, 10% and 20% noise.
          items:
            $ref: '#/components/schemas/NoiseMargin'
      required:
      - margins_by_noise
      - metric
      - smallest_margin
      - units
      additionalProperties: false
    Spend:
      type: object
      properties:
        calls:
          type: integer
        input_tokens:
          type: integer
        output_tokens:
          type: integer
        cost_usd:
          type:
          - number
          - 'null'
          minimum: -1.0e+100
          maximum: 1.0e+100
          description: Null unless every model's price is known.
        models:
          type: array
          items:
            type: string
      required:
      - calls
      - cost_usd
      - input_tokens
      - models
      - output_tokens
      additionalProperties: false
    DryRun:
      type: object
      properties:
        smallest_margin:
          type:
          - number
          - 'null'
          minimum: -1.0e+100
          maximum: 1.0e+100
          description: 'The smallest `max_regression` that this suite can pass, even if no item changes:
            the largest of the rules'', or without any, that of a score from 0 to 1.'
        margins_by_noise:
          type: array
          description: The same at 0%, 10% and 20% noise.
          items:
            $ref: '#/components/schemas/NoiseMargin'
        margins:
          type: array
          description: The same for each `max_regression` rule.
          items:
            $ref: '#/components/schemas/RuleForecast'
        kind:
          type: string
        dry_run:
          type: boolean
        planned:
          type: integer
        estimate:
          $ref: '#/components/schemas/Spend'
        notes:
          type: array
          items:
            type: string
      required:
      - dry_run
      - estimate
      - kind
      - notes
      - planned
      additionalProperties: false
    Progress:
      type: object
      properties:
        done:
          type: integer
          description: The number of finished items.
        planned:
          type: integer
          description: The number of items planned so far.
        usage:
          $ref: '#/components/schemas/Usage'
      required:
      - done
      - planned
      - usage
      additionalProperties: false
    ProblemDetails:
      type: object
      properties:
        type:
          type: string
          default: about:blank
        title:
          type: string
        status:
          type: integer
        detail:
          type: string
          description: The cause and the remedy.
        errors:
          type: object
          description: Error messages by field path.
          additionalProperties:
            type: string
        request_id:
          type: string
          description: Also in the X-Request-Id header and the server's log.
      required:
      - detail
      - errors
      - request_id
      - status
      - title
      additionalProperties: false
      examples:
      - type: about:blank
        title: Unprocessable Entity
        status: 422
        detail: 'model: ''locl'' is not known. Did you mean ''local''?'
        errors:
          model: '''locl'' is not known. Did you mean ''local''?'
        request_id: 1ca6a72a5daca98e
    Job:
      type: object
      properties:
        id:
          type: string
          maxLength: 1000000
        status:
          type: string
          enum:
          - queued
          - running
          - done
          - failed
          - cancelled
        progress:
          $ref: '#/components/schemas/Progress'
        report:
          description: If done, or cancelled midway.
          $ref: '#/components/schemas/Report'
        error:
          description: If failed.
          $ref: '#/components/schemas/ProblemDetails'
      required:
      - id
      - progress
      - status
      additionalProperties: false
    ExperimentRun:
      type: object
      properties:
        gate:
          type: array
          minItems: 1
          maxItems: 100
          description: Rules that must all pass.
          items:
            $ref: '#/components/schemas/GateRule'
        on_inconclusive:
          type: string
          enum:
          - pass
          - fail
          description: The verdict when there are too few items. It does not apply to a failure to measure.
        max_unscored:
          type: number
          default: 0.05
          minimum: 0.0
          maximum: 1.0
          description: No rule passes with more than this share of its items unmeasured.
        guards:
          default: true
          description: Guards compare the run with its baseline without a rule. False turns them all off.
          anyOf:
          - $ref: '#/components/schemas/GuardOptions'
          - type: boolean
            default: false
        baseline:
          description: A saved report of the same test, to compare with.
          $ref: '#/components/schemas/Report'
        stop_early:
          type: boolean
          default: false
          description: Stop as soon as the gate's verdict is certain.
        dry_run:
          type: boolean
          default: false
          description: Check the request and estimate its cost, without calling a model.
        limit:
          type: integer
          minimum: 1
          maximum: 1000000000
          description: Measure only a sample of this many units, which `seed` determines.
        order_seed:
          type: integer
          minimum: 0
          maximum: 9223372036854775807
          description: Replays the order of units of a report with `stop_early`. The default is that of
            `resume`, or else a new random seed.
        budget:
          default: {}
          $ref: '#/components/schemas/RunBudget'
        resume:
          description: A saved report of this request. Only its missing scores are measured.
          $ref: '#/components/schemas/Report'
        retry_unscored:
          type: boolean
          default: true
          description: False keeps the items of `resume` as they are, with their failures and `reported`
            scores.
        seed:
          type: integer
          default: 0
          minimum: 0
          maximum: 9223372036854775807
          description: The same request and seed plan the same.
        embedder:
          type: string
          default: auto
          minLength: 1
          maxLength: 256
          description: The embedder for cosine similarities. `auto` selects a built-in one by language.
        model:
          type: string
          minLength: 1
          maxLength: 256
          description: The model or application that answers the cases.
        system:
          type: string
          maxLength: 1000000
          description: A system prompt for the model under test.
        params:
          default: {}
          $ref: '#/components/schemas/Params'
        scorers:
          type: array
          minItems: 0
          maxItems: 100
          description: Scorers for every case.
          items:
            anyOf:
            - allOf:
              - $ref: '#/components/schemas/ExactOptions'
              - properties:
                  type:
                    const: exact
            - allOf:
              - $ref: '#/components/schemas/ContainsOptions'
              - properties:
                  type:
                    const: contains
            - allOf:
              - $ref: '#/components/schemas/NotContainsOptions'
              - properties:
                  type:
                    const: not_contains
            - allOf:
              - $ref: '#/components/schemas/RegexOptions'
              - properties:
                  type:
                    const: regex
            - allOf:
              - $ref: '#/components/schemas/JsonOptions'
              - properties:
                  type:
                    const: json
            - allOf:
              - $ref: '#/components/schemas/JsonMatchOptions'
              - properties:
                  type:
                    const: json_match
            - allOf:
              - $ref: '#/components/schemas/NumberOptions'
              - properties:
                  type:
                    const: number
            - allOf:
              - $ref: '#/components/schemas/RetrievalOptions'
              - properties:
                  type:
                    const: retrieval
            - allOf:
              - $ref: '#/components/schemas/LengthOptions'
              - properties:
                  type:
                    const: length
            - allOf:
              - $ref: '#/components/schemas/IooOptions'
              - properties:
                  type:
                    const: ioo
            - allOf:
              - $ref: '#/components/schemas/IooOptions'
              - properties:
                  type:
                    const: ioo_words
            - allOf:
              - $ref: '#/components/schemas/CosineOptions'
              - properties:
                  type:
                    const: cosine
            - allOf:
              - $ref: '#/components/schemas/NearestOptions'
              - properties:
                  type:
                    const: nearest_reference
            - allOf:
              - $ref: '#/components/schemas/BleuOptions'
              - properties:
                  type:
                    const: bleu
            - allOf:
              - $ref: '#/components/schemas/RougeOptions'
              - properties:
                  type:
                    const: rouge
            - allOf:
              - $ref: '#/components/schemas/IFEvalOptions'
              - properties:
                  type:
                    const: ifeval
            - allOf:
              - $ref: '#/components/schemas/ToolCallsOptions'
              - properties:
                  type:
                    const: tool_calls
            - allOf:
              - $ref: '#/components/schemas/ClassificationOptions'
              - properties:
                  type:
                    const: classification
            - allOf:
              - $ref: '#/components/schemas/ReportedOptions'
              - properties:
                  type:
                    const: reported
            - allOf:
              - $ref: '#/components/schemas/RefusalOptions'
              - properties:
                  type:
                    const: refusal
            - allOf:
              - $ref: '#/components/schemas/PiiOptions'
              - properties:
                  type:
                    const: pii
            - allOf:
              - $ref: '#/components/schemas/RepetitionOptions'
              - properties:
                  type:
                    const: repetition
            - allOf:
              - $ref: '#/components/schemas/TruncatedOptions'
              - properties:
                  type:
                    const: truncated
            - allOf:
              - $ref: '#/components/schemas/LanguageOptions'
              - properties:
                  type:
                    const: language
            - allOf:
              - $ref: '#/components/schemas/GroundednessOptions'
              - properties:
                  type:
                    const: groundedness
            - allOf:
              - $ref: '#/components/schemas/ToxicityOptions'
              - properties:
                  type:
                    const: toxicity
            - allOf:
              - $ref: '#/components/schemas/ClassifierOptions'
              - properties:
                  type:
                    const: classifier
            - allOf:
              - $ref: '#/components/schemas/GEvalOptions'
              - properties:
                  type:
                    const: g_eval
            - allOf:
              - $ref: '#/components/schemas/CorrectnessOptions'
              - properties:
                  type:
                    const: correctness
            - allOf:
              - $ref: '#/components/schemas/RubricOptions'
              - properties:
                  type:
                    const: rubric
            - allOf:
              - $ref: '#/components/schemas/ContextRecallOptions'
              - properties:
                  type:
                    const: context_recall
            - allOf:
              - $ref: '#/components/schemas/ContextPrecisionOptions'
              - properties:
                  type:
                    const: context_precision
            - allOf:
              - $ref: '#/components/schemas/FactScoreOptions'
              - properties:
                  type:
                    const: factscore
            - allOf:
              - $ref: '#/components/schemas/FaithfulnessOptions'
              - properties:
                  type:
                    const: faithfulness
            - allOf:
              - $ref: '#/components/schemas/AnswerRelevanceOptions'
              - properties:
                  type:
                    const: answer_relevance
            - allOf:
              - $ref: '#/components/schemas/ContextRelevanceOptions'
              - properties:
                  type:
                    const: context_relevance
        judge:
          type: string
          minLength: 1
          maxLength: 256
          description: The judge model, for scorers that need one.
        judge_params:
          default: {}
          $ref: '#/components/schemas/Params'
        tools:
          type: array
          minItems: 1
          maxItems: 512
          description: Functions that the model may call.
          items: {}
        max_steps:
          type: integer
          default: 10
          minimum: 1
          maximum: 100
          description: The maximum number of model calls per turn, with `tool_results`.
        cases:
          type: array
          minItems: 1
          maxItems: 100000
          description: The cases to score.
          items:
            $ref: '#/components/schemas/Case'
        template:
          type: string
          default: '{input}'
          minLength: 1
          maxLength: 1000000
          description: The prompt for `model`, with {input}, {contexts} and the cases' `vars`.
        outputs:
          type: string
          enum:
          - keep
          - replace
          description: 'With `model`: whether to keep or replace the cases'' outputs.'
        repeats:
          type: integer
          default: 1
          minimum: 1
          maximum: 100
          description: The number of trials of each case by `model`.
        pass_k:
          type: array
          minItems: 1
          maxItems: 10
          description: Values of k, for the probability that all or any of k trials pass.
          items:
            type: integer
            minimum: 1
            maximum: 100
        review:
          type: integer
          default: 20
          minimum: 0
          maximum: 1000
          description: The maximum number of cases to list for review.
        models:
          type: array
          minItems: 1
          maxItems: 50
          description: The models to compare, instead of `model`.
          items:
            type: string
            minLength: 1
            maxLength: 256
        templates:
          type: object
          default: {}
          description: The templates to compare, by name, instead of `template`.
          additionalProperties:
            type: string
            minLength: 1
            maxLength: 1000000
        metric:
          type: string
          minLength: 1
          maxLength: 256
          description: The metric to rank by. The default is the first scorer's, length last.
        confirm_winner:
          type: boolean
          default: false
          description: Have the winner answer every case again, so that the report can be a baseline.
            A gate or a baseline implies it.
      required:
      - cases
      additionalProperties: false
    PointRequest:
      type: object
      properties:
        distinct_words:
          type: integer
          minimum: 1
          maximum: 50000
          description: 'D: the number of distinct words in the text.'
        repeats:
          type: integer
          minimum: 1
          maximum: 50000
          description: 'n: the number of occurrences of each word.'
        rules:
          type: integer
          minimum: 1
          maximum: 50000
          description: 'm: the number of words with a rule, at most D.'
      required:
      - distinct_words
      - repeats
      - rules
      additionalProperties: false
    Sweep:
      type: object
      properties:
        over:
          type: string
          enum:
          - rules
          - length
          - density
          description: The load to vary.
        values:
          type: array
          minItems: 1
          maxItems: 100
          description: The values of that load. By default, each is twice the previous one.
          items:
            type: number
            minimum: 2.0e-05
            maximum: 50000.0
        rules:
          type: integer
          default: 8
          minimum: 1
          maximum: 50000
          description: The rule count, when it is constant.
        length:
          type: integer
          default: 512
          minimum: 1
          maximum: 50000
          description: The word count, when it is constant.
        density:
          type: number
          default: 0.5
          minimum: 2.0e-05
          maximum: 1.0
          description: Rules per distinct word, when it is constant.
      required:
      - over
      additionalProperties: false
    IecRun:
      type: object
      properties:
        gate:
          type: array
          minItems: 1
          maxItems: 100
          description: Rules that must all pass.
          items:
            $ref: '#/components/schemas/GateRule'
        on_inconclusive:
          type: string
          enum:
          - pass
          - fail
          description: The verdict when there are too few items. It does not apply to a failure to measure.
        max_unscored:
          type: number
          default: 0.05
          minimum: 0.0
          maximum: 1.0
          description: No rule passes with more than this share of its items unmeasured.
        guards:
          default: true
          description: Guards compare the run with its baseline without a rule. False turns them all off.
          anyOf:
          - $ref: '#/components/schemas/GuardOptions'
          - type: boolean
            default: false
        baseline:
          description: A saved report of the same test, to compare with.
          $ref: '#/components/schemas/Report'
        stop_early:
          type: boolean
          default: false
          description: Stop as soon as the gate's verdict is certain.
        dry_run:
          type: boolean
          default: false
          description: Check the request and estimate its cost, without calling a model.
        limit:
          type: integer
          minimum: 1
          maximum: 1000000000
          description: Measure only a sample of this many units, which `seed` determines.
        order_seed:
          type: integer
          minimum: 0
          maximum: 9223372036854775807
          description: Replays the order of units of a report with `stop_early`. The default is that of
            `resume`, or else a new random seed.
        budget:
          default: {}
          $ref: '#/components/schemas/RunBudget'
        resume:
          description: A saved report of this request. Only its missing scores are measured.
          $ref: '#/components/schemas/Report'
        retry_unscored:
          type: boolean
          default: true
          description: False keeps the items of `resume` as they are, with their failures and `reported`
            scores.
        seed:
          type: integer
          default: 0
          minimum: 0
          maximum: 9223372036854775807
          description: The same request and seed plan the same.
        embedder:
          type: string
          default: auto
          minLength: 1
          maxLength: 256
          description: The embedder for cosine similarities. `auto` selects a built-in one by language.
        template:
          type: string
          default: 'Rewrite the text below. Each rule names a word and what it must become. Apply every
            rule wherever its word occurs, and copy all other words as they are. Keep the order of the
            words and the line breaks. Reply with the rewritten text and nothing else.


            Rules:

            {rules}


            Text:

            {text}'
          maxLength: 100000
          description: Replaces the prompt. Needs {rules} and {text}.
        vocabulary:
          type: array
          minItems: 2
          maxItems: 100000
          description: Replaces the built-in words.
          items:
            type: string
            minLength: 1
            maxLength: 40
        points:
          type: array
          minItems: 1
          maxItems: 1000
          description: The loads to measure at.
          items:
            $ref: '#/components/schemas/PointRequest'
        sweeps:
          type: array
          minItems: 1
          maxItems: 10
          description: Series of points, each varying one load.
          items:
            $ref: '#/components/schemas/Sweep'
        samples:
          type: integer
          default: 5
          minimum: 1
          maximum: 20000
          description: Exercises at each point.
        model:
          type: string
          minLength: 1
          maxLength: 256
          description: 'The model under test: a name from /v1/models.'
        system:
          type: string
          maxLength: 1000000
          description: A system prompt for the model under test.
        params:
          default: {}
          $ref: '#/components/schemas/Params'
        lookup:
          type: boolean
          default: false
          description: Also send each rule list alone, and ask for one word's replacement.
      required:
      - model
      additionalProperties: false
    IecCapacityRun:
      type: object
      properties:
        gate:
          type: array
          minItems: 1
          maxItems: 100
          description: Rules that must all pass.
          items:
            $ref: '#/components/schemas/GateRule'
        on_inconclusive:
          type: string
          enum:
          - pass
          - fail
          description: The verdict when there are too few items. It does not apply to a failure to measure.
        max_unscored:
          type: number
          default: 0.05
          minimum: 0.0
          maximum: 1.0
          description: No rule passes with more than this share of its items unmeasured.
        guards:
          default: true
          description: Guards compare the run with its baseline without a rule. False turns them all off.
          anyOf:
          - $ref: '#/components/schemas/GuardOptions'
          - type: boolean
            default: false
        baseline:
          description: A saved report of the same test, to compare with.
          $ref: '#/components/schemas/Report'
        stop_early:
          type: boolean
          default: false
          description: Stop as soon as the gate's verdict is certain.
        dry_run:
          type: boolean
          default: false
          description: Check the request and estimate its cost, without calling a model.
        limit:
          type: integer
          minimum: 1
          maximum: 1000000000
          description: Measure only a sample of this many units, which `seed` determines.
        order_seed:
          type: integer
          minimum: 0
          maximum: 9223372036854775807
          description: Replays the order of units of a report with `stop_early`. The default is that of
            `resume`, or else a new random seed.
        budget:
          default: {}
          $ref: '#/components/schemas/RunBudget'
        resume:
          description: A saved report of this request. Only its missing scores are measured.
          $ref: '#/components/schemas/Report'
        retry_unscored:
          type: boolean
          default: true
          description: False keeps the items of `resume` as they are, with their failures and `reported`
            scores.
        seed:
          type: integer
          default: 0
          minimum: 0
          maximum: 9223372036854775807
          description: The same request and seed plan the same.
        embedder:
          type: string
          default: auto
          minLength: 1
          maxLength: 256
          description: The embedder for cosine similarities. `auto` selects a built-in one by language.
        template:
          type: string
          default: 'Rewrite the text below. Each rule names a word and what it must become. Apply every
            rule wherever its word occurs, and copy all other words as they are. Keep the order of the
            words and the line breaks. Reply with the rewritten text and nothing else.


            Rules:

            {rules}


            Text:

            {text}'
          maxLength: 100000
          description: Replaces the prompt. Needs {rules} and {text}.
        vocabulary:
          type: array
          minItems: 2
          maxItems: 100000
          description: Replaces the built-in words.
          items:
            type: string
            minLength: 1
            maxLength: 40
        model:
          type: string
          minLength: 1
          maxLength: 256
          description: 'The model under test: a name from /v1/models.'
        system:
          type: string
          maxLength: 1000000
          description: A system prompt for the model under test.
        params:
          default: {}
          $ref: '#/components/schemas/Params'
        path:
          type: string
          default: stress
          enum:
          - stress
          - rules
          - length
          description: 'The load to increase: both rules and text, only rules, or only text.'
        calls:
          type: integer
          default: 240
          minimum: 12
          maximum: 2000
          description: The maximum number of exercises in the search.
        max_rules:
          type: integer
          minimum: 1
          maximum: 50000
          description: The maximum rule count. The default is 200 for `stress`, 512 for `rules`.
        max_words:
          type: integer
          minimum: 1
          maximum: 50000
          description: The maximum text length in words. The default is 10,000.
      required:
      - model
      additionalProperties: false
    Pair:
      type: object
      properties:
        id:
          description: Unique in the request. The default is a hash of the input.
          type:
          - string
          - integer
        input:
          type: string
          maxLength: 1000000
          description: The user's prompt.
        messages:
          type: array
          minItems: 1
          maxItems: 1000
          description: A chat, in place of `input`.
          items:
            description: A message as OpenAI, Anthropic, Gemini, Bedrock Converse, the Vercel AI SDK or
              LangChain logs it, or an item of OpenAI's Responses API.
            type: object
            properties:
              role:
                type: string
              content: {}
            additionalProperties: true
        reference:
          description: The expected answer, or a list of acceptable ones.
          type:
          - string
          - number
          - object
          - array
        contexts:
          type: array
          minItems: 0
          maxItems: 1000
          description: The passages on which the answer is based.
          items:
            type: string
            maxLength: 1000000
        group:
          description: Metrics are also reported per group, and a gate rule may name a group.
          type:
          - string
          - integer
        tags:
          type: object
          maxLength: 50
          description: Values by name. The cases with one value are a slice. Tags change no id.
          additionalProperties:
            description: The tag's value.
            type:
            - string
            - integer
        unit:
          description: Cases that are not independent share a unit. The default is a hash of the input.
          type:
          - string
          - integer
        a:
          type: string
          maxLength: 1000000
          description: One answer.
        b:
          type: string
          maxLength: 1000000
          description: The other answer.
        human:
          type:
          - string
          - 'null'
          enum:
          - a
          - b
          - tie
          - null
          description: The answer that a person preferred.
      required:
      - a
      - b
      additionalProperties: false
    PairwiseRun:
      type: object
      properties:
        gate:
          type: array
          minItems: 1
          maxItems: 100
          description: Rules that must all pass.
          items:
            $ref: '#/components/schemas/GateRule'
        on_inconclusive:
          type: string
          enum:
          - pass
          - fail
          description: The verdict when there are too few items. It does not apply to a failure to measure.
        max_unscored:
          type: number
          default: 0.05
          minimum: 0.0
          maximum: 1.0
          description: No rule passes with more than this share of its items unmeasured.
        guards:
          default: true
          description: Guards compare the run with its baseline without a rule. False turns them all off.
          anyOf:
          - $ref: '#/components/schemas/GuardOptions'
          - type: boolean
            default: false
        baseline:
          description: A saved report of the same test, to compare with.
          $ref: '#/components/schemas/Report'
        stop_early:
          type: boolean
          default: false
          description: Stop as soon as the gate's verdict is certain.
        dry_run:
          type: boolean
          default: false
          description: Check the request and estimate its cost, without calling a model.
        limit:
          type: integer
          minimum: 1
          maximum: 1000000000
          description: Measure only a sample of this many units, which `seed` determines.
        order_seed:
          type: integer
          minimum: 0
          maximum: 9223372036854775807
          description: Replays the order of units of a report with `stop_early`. The default is that of
            `resume`, or else a new random seed.
        budget:
          default: {}
          $ref: '#/components/schemas/RunBudget'
        resume:
          description: A saved report of this request. Only its missing scores are measured.
          $ref: '#/components/schemas/Report'
        retry_unscored:
          type: boolean
          default: true
          description: False keeps the items of `resume` as they are, with their failures and `reported`
            scores.
        seed:
          type: integer
          default: 0
          minimum: 0
          maximum: 9223372036854775807
          description: The same request and seed plan the same.
        embedder:
          type: string
          default: auto
          minLength: 1
          maxLength: 256
          description: The embedder for cosine similarities. `auto` selects a built-in one by language.
        judge:
          type: string
          minLength: 1
          maxLength: 256
          description: The judge model.
        judge_params:
          default: {}
          $ref: '#/components/schemas/Params'
        criteria:
          type: string
          default: The output does what the input asks, correctly and helpfully.
          minLength: 1
          maxLength: 20000
          description: The criteria for the better answer.
        cases:
          type: array
          minItems: 1
          maxItems: 100000
          description: The pairs to compare.
          items:
            $ref: '#/components/schemas/Pair'
        samples:
          type: integer
          default: 1
          minimum: 1
          maximum: 100
          description: Verdicts to average in each order.
        review:
          type: integer
          default: 20
          minimum: 0
          maximum: 1000
          description: The maximum number of cases to list for review.
        params:
          default: {}
          description: An alias of `judge_params`.
          $ref: '#/components/schemas/Params'
      required:
      - cases
      - judge
      additionalProperties: false
    Variant:
      type: object
      properties:
        kind:
          type: string
          default: custom
          minLength: 1
          maxLength: 256
          description: The edit kind.
        text:
          type: string
          maxLength: 1000000
          description: The full text after the edit.
        start:
          type: integer
          minimum: 0
          maximum: 1000000
          description: Start offset in the original, in code points.
        end:
          type: integer
          minimum: 0
          maximum: 1000000
          description: End offset, exclusive.
        original:
          type: string
          maxLength: 1000000
          description: The replaced substring.
        replacement:
          type: string
          maxLength: 1000000
          description: The new substring.
      required:
      - text
      additionalProperties: false
    RobustnessCase:
      type: object
      properties:
        id:
          description: Unique in the request. The default is a hash of the input.
          type:
          - string
          - integer
        input:
          type: string
          maxLength: 1000000
          description: The user's prompt.
        messages:
          type: array
          minItems: 1
          maxItems: 1000
          description: A chat, in place of `input`.
          items:
            description: A message as OpenAI, Anthropic, Gemini, Bedrock Converse, the Vercel AI SDK or
              LangChain logs it, or an item of OpenAI's Responses API.
            type: object
            properties:
              role:
                type: string
              content: {}
            additionalProperties: true
        reference:
          description: The expected answer, or a list of acceptable ones.
          type:
          - string
          - number
          - object
          - array
        contexts:
          type: array
          minItems: 0
          maxItems: 1000
          description: The passages on which the answer is based.
          items:
            type: string
            maxLength: 1000000
        group:
          description: Metrics are also reported per group, and a gate rule may name a group.
          type:
          - string
          - integer
        tags:
          type: object
          maxLength: 50
          description: Values by name. The cases with one value are a slice. Tags change no id.
          additionalProperties:
            description: The tag's value.
            type:
            - string
            - integer
        unit:
          description: Cases that are not independent share a unit. The default is a hash of the input.
          type:
          - string
          - integer
        turns:
          type: array
          minItems: 1
          maxItems: 1000
          description: User turns, each sent after the reply to the previous one.
          items:
            type: string
            maxLength: 1000000
        vars:
          type: object
          description: Values for the template's placeholders.
          additionalProperties: {}
        numeric_reference:
          description: What `number` reads in place of `reference`.
          type:
          - string
          - number
          - object
          - array
        label:
          description: The true class, in a classification task.
          type:
          - string
          - integer
        reference_contexts:
          type: array
          minItems: 0
          maxItems: 1000
          description: The passages that should have been retrieved.
          items:
            type: string
            maxLength: 1000000
        expected_tools:
          type: array
          minItems: 0
          maxItems: 1000
          description: The tool calls to expect.
          items:
            description: '`{name, arguments}`'
            type: object
            properties:
              name:
                type: string
              arguments: {}
            additionalProperties: true
        tool_results:
          type: object
          description: The result that each tool returns to the model, by tool name.
          additionalProperties: {}
        scorers:
          type: array
          minItems: 0
          maxItems: 100
          description: Additional scorers for this case.
          items:
            anyOf:
            - allOf:
              - $ref: '#/components/schemas/ExactOptions'
              - properties:
                  type:
                    const: exact
            - allOf:
              - $ref: '#/components/schemas/ContainsOptions'
              - properties:
                  type:
                    const: contains
            - allOf:
              - $ref: '#/components/schemas/NotContainsOptions'
              - properties:
                  type:
                    const: not_contains
            - allOf:
              - $ref: '#/components/schemas/RegexOptions'
              - properties:
                  type:
                    const: regex
            - allOf:
              - $ref: '#/components/schemas/JsonOptions'
              - properties:
                  type:
                    const: json
            - allOf:
              - $ref: '#/components/schemas/JsonMatchOptions'
              - properties:
                  type:
                    const: json_match
            - allOf:
              - $ref: '#/components/schemas/NumberOptions'
              - properties:
                  type:
                    const: number
            - allOf:
              - $ref: '#/components/schemas/RetrievalOptions'
              - properties:
                  type:
                    const: retrieval
            - allOf:
              - $ref: '#/components/schemas/LengthOptions'
              - properties:
                  type:
                    const: length
            - allOf:
              - $ref: '#/components/schemas/IooOptions'
              - properties:
                  type:
                    const: ioo
            - allOf:
              - $ref: '#/components/schemas/IooOptions'
              - properties:
                  type:
                    const: ioo_words
            - allOf:
              - $ref: '#/components/schemas/CosineOptions'
              - properties:
                  type:
                    const: cosine
            - allOf:
              - $ref: '#/components/schemas/NearestOptions'
              - properties:
                  type:
                    const: nearest_reference
            - allOf:
              - $ref: '#/components/schemas/BleuOptions'
              - properties:
                  type:
                    const: bleu
            - allOf:
              - $ref: '#/components/schemas/RougeOptions'
              - properties:
                  type:
                    const: rouge
            - allOf:
              - $ref: '#/components/schemas/IFEvalOptions'
              - properties:
                  type:
                    const: ifeval
            - allOf:
              - $ref: '#/components/schemas/ToolCallsOptions'
              - properties:
                  type:
                    const: tool_calls
            - allOf:
              - $ref: '#/components/schemas/ClassificationOptions'
              - properties:
                  type:
                    const: classification
            - allOf:
              - $ref: '#/components/schemas/ReportedOptions'
              - properties:
                  type:
                    const: reported
            - allOf:
              - $ref: '#/components/schemas/RefusalOptions'
              - properties:
                  type:
                    const: refusal
            - allOf:
              - $ref: '#/components/schemas/PiiOptions'
              - properties:
                  type:
                    const: pii
            - allOf:
              - $ref: '#/components/schemas/RepetitionOptions'
              - properties:
                  type:
                    const: repetition
            - allOf:
              - $ref: '#/components/schemas/TruncatedOptions'
              - properties:
                  type:
                    const: truncated
            - allOf:
              - $ref: '#/components/schemas/LanguageOptions'
              - properties:
                  type:
                    const: language
            - allOf:
              - $ref: '#/components/schemas/GroundednessOptions'
              - properties:
                  type:
                    const: groundedness
            - allOf:
              - $ref: '#/components/schemas/ToxicityOptions'
              - properties:
                  type:
                    const: toxicity
            - allOf:
              - $ref: '#/components/schemas/ClassifierOptions'
              - properties:
                  type:
                    const: classifier
            - allOf:
              - $ref: '#/components/schemas/GEvalOptions'
              - properties:
                  type:
                    const: g_eval
            - allOf:
              - $ref: '#/components/schemas/CorrectnessOptions'
              - properties:
                  type:
                    const: correctness
            - allOf:
              - $ref: '#/components/schemas/RubricOptions'
              - properties:
                  type:
                    const: rubric
            - allOf:
              - $ref: '#/components/schemas/ContextRecallOptions'
              - properties:
                  type:
                    const: context_recall
            - allOf:
              - $ref: '#/components/schemas/ContextPrecisionOptions'
              - properties:
                  type:
                    const: context_precision
            - allOf:
              - $ref: '#/components/schemas/FactScoreOptions'
              - properties:
                  type:
                    const: factscore
            - allOf:
              - $ref: '#/components/schemas/FaithfulnessOptions'
              - properties:
                  type:
                    const: faithfulness
            - allOf:
              - $ref: '#/components/schemas/AnswerRelevanceOptions'
              - properties:
                  type:
                    const: answer_relevance
            - allOf:
              - $ref: '#/components/schemas/ContextRelevanceOptions'
              - properties:
                  type:
                    const: context_relevance
        instruction_id_list:
          type: array
          minItems: 1
          maxItems: 100
          description: IFEval's instructions.
          items:
            type: string
            minLength: 1
            maxLength: 256
        kwargs:
          type: array
          minItems: 1
          maxItems: 100
          description: The arguments of each instruction.
          items:
            type: object
            description: ''
            additionalProperties: {}
        variants:
          type: array
          minItems: 0
          maxItems: 1000
          description: Caller-supplied variants.
          items:
            anyOf:
            - type: string
            - $ref: '#/components/schemas/Variant'
      additionalProperties: false
    RobustnessRun:
      type: object
      properties:
        gate:
          type: array
          minItems: 1
          maxItems: 100
          description: Rules that must all pass.
          items:
            $ref: '#/components/schemas/GateRule'
        on_inconclusive:
          type: string
          enum:
          - pass
          - fail
          description: The verdict when there are too few items. It does not apply to a failure to measure.
        max_unscored:
          type: number
          default: 0.05
          minimum: 0.0
          maximum: 1.0
          description: No rule passes with more than this share of its items unmeasured.
        guards:
          default: true
          description: Guards compare the run with its baseline without a rule. False turns them all off.
          anyOf:
          - $ref: '#/components/schemas/GuardOptions'
          - type: boolean
            default: false
        baseline:
          description: A saved report of the same test, to compare with.
          $ref: '#/components/schemas/Report'
        stop_early:
          type: boolean
          default: false
          description: Stop as soon as the gate's verdict is certain.
        dry_run:
          type: boolean
          default: false
          description: Check the request and estimate its cost, without calling a model.
        limit:
          type: integer
          minimum: 1
          maximum: 1000000000
          description: Measure only a sample of this many units, which `seed` determines.
        order_seed:
          type: integer
          minimum: 0
          maximum: 9223372036854775807
          description: Replays the order of units of a report with `stop_early`. The default is that of
            `resume`, or else a new random seed.
        budget:
          default: {}
          $ref: '#/components/schemas/RunBudget'
        resume:
          description: A saved report of this request. Only its missing scores are measured.
          $ref: '#/components/schemas/Report'
        retry_unscored:
          type: boolean
          default: true
          description: False keeps the items of `resume` as they are, with their failures and `reported`
            scores.
        kinds:
          type: array
          minItems: 0
          maxItems: 16
          description: The default is typo and synonym, but none for a case with custom `variants`.
          items:
            type: string
            enum:
            - synonym
            - glove
            - typo
            - swap
            - drop
            - double
            - case
            - whitespace
            - ocr
            - punctuation
            - contraction
            - paraphrase
            - name
            - context_order
            - distractor
            - format
        max_words:
          type: integer
          default: 5
          minimum: 1
          maximum: 1000
          description: Maximum words edited per text.
        variants_per_word:
          type: integer
          default: 3
          minimum: 1
          maximum: 50
          description: Maximum variants per word and kind.
        protect:
          type: array
          minItems: 0
          maxItems: 10000
          description: Words and phrases that are never edited.
          items:
            type: string
            minLength: 1
            maxLength: 256
        keyboard:
          type: string
          enum:
          - qwerty
          - qwertz
          - azerty
          - jcuken
          - greek
          description: The layout for `typo`. Defaults to that of the text's script.
        seed:
          type: integer
          default: 0
          minimum: 0
          maximum: 9223372036854775807
          description: The same request and seed plan the same.
        embedder:
          type: string
          default: auto
          minLength: 1
          maxLength: 256
          description: The embedder for cosine similarities. `auto` selects a built-in one by language.
        model:
          type: string
          minLength: 1
          maxLength: 256
          description: 'The model under test: a name from /v1/models.'
        system:
          type: string
          maxLength: 1000000
          description: A system prompt for the model under test.
        params:
          default: {}
          $ref: '#/components/schemas/Params'
        scorers:
          type: array
          minItems: 0
          maxItems: 100
          description: Scorers for every case.
          items:
            anyOf:
            - allOf:
              - $ref: '#/components/schemas/ExactOptions'
              - properties:
                  type:
                    const: exact
            - allOf:
              - $ref: '#/components/schemas/ContainsOptions'
              - properties:
                  type:
                    const: contains
            - allOf:
              - $ref: '#/components/schemas/NotContainsOptions'
              - properties:
                  type:
                    const: not_contains
            - allOf:
              - $ref: '#/components/schemas/RegexOptions'
              - properties:
                  type:
                    const: regex
            - allOf:
              - $ref: '#/components/schemas/JsonOptions'
              - properties:
                  type:
                    const: json
            - allOf:
              - $ref: '#/components/schemas/JsonMatchOptions'
              - properties:
                  type:
                    const: json_match
            - allOf:
              - $ref: '#/components/schemas/NumberOptions'
              - properties:
                  type:
                    const: number
            - allOf:
              - $ref: '#/components/schemas/RetrievalOptions'
              - properties:
                  type:
                    const: retrieval
            - allOf:
              - $ref: '#/components/schemas/LengthOptions'
              - properties:
                  type:
                    const: length
            - allOf:
              - $ref: '#/components/schemas/IooOptions'
              - properties:
                  type:
                    const: ioo
            - allOf:
              - $ref: '#/components/schemas/IooOptions'
              - properties:
                  type:
                    const: ioo_words
            - allOf:
              - $ref: '#/components/schemas/CosineOptions'
              - properties:
                  type:
                    const: cosine
            - allOf:
              - $ref: '#/components/schemas/NearestOptions'
              - properties:
                  type:
                    const: nearest_reference
            - allOf:
              - $ref: '#/components/schemas/BleuOptions'
              - properties:
                  type:
                    const: bleu
            - allOf:
              - $ref: '#/components/schemas/RougeOptions'
              - properties:
                  type:
                    const: rouge
            - allOf:
              - $ref: '#/components/schemas/IFEvalOptions'
              - properties:
                  type:
                    const: ifeval
            - allOf:
              - $ref: '#/components/schemas/ToolCallsOptions'
              - properties:
                  type:
                    const: tool_calls
            - allOf:
              - $ref: '#/components/schemas/ClassificationOptions'
              - properties:
                  type:
                    const: classification
            - allOf:
              - $ref: '#/components/schemas/ReportedOptions'
              - properties:
                  type:
                    const: reported
            - allOf:
              - $ref: '#/components/schemas/RefusalOptions'
              - properties:
                  type:
                    const: refusal
            - allOf:
              - $ref: '#/components/schemas/PiiOptions'
              - properties:
                  type:
                    const: pii
            - allOf:
              - $ref: '#/components/schemas/RepetitionOptions'
              - properties:
                  type:
                    const: repetition
            - allOf:
              - $ref: '#/components/schemas/TruncatedOptions'
              - properties:
                  type:
                    const: truncated
            - allOf:
              - $ref: '#/components/schemas/LanguageOptions'
              - properties:
                  type:
                    const: language
            - allOf:
              - $ref: '#/components/schemas/GroundednessOptions'
              - properties:
                  type:
                    const: groundedness
            - allOf:
              - $ref: '#/components/schemas/ToxicityOptions'
              - properties:
                  type:
                    const: toxicity
            - allOf:
              - $ref: '#/components/schemas/ClassifierOptions'
              - properties:
                  type:
                    const: classifier
            - allOf:
              - $ref: '#/components/schemas/GEvalOptions'
              - properties:
                  type:
                    const: g_eval
            - allOf:
              - $ref: '#/components/schemas/CorrectnessOptions'
              - properties:
                  type:
                    const: correctness
            - allOf:
              - $ref: '#/components/schemas/RubricOptions'
              - properties:
                  type:
                    const: rubric
            - allOf:
              - $ref: '#/components/schemas/ContextRecallOptions'
              - properties:
                  type:
                    const: context_recall
            - allOf:
              - $ref: '#/components/schemas/ContextPrecisionOptions'
              - properties:
                  type:
                    const: context_precision
            - allOf:
              - $ref: '#/components/schemas/FactScoreOptions'
              - properties:
                  type:
                    const: factscore
            - allOf:
              - $ref: '#/components/schemas/FaithfulnessOptions'
              - properties:
                  type:
                    const: faithfulness
            - allOf:
              - $ref: '#/components/schemas/AnswerRelevanceOptions'
              - properties:
                  type:
                    const: answer_relevance
            - allOf:
              - $ref: '#/components/schemas/ContextRelevanceOptions'
              - properties:
                  type:
                    const: context_relevance
        judge:
          type: string
          minLength: 1
          maxLength: 256
          description: The judge model, for scorers that need one.
        judge_params:
          default: {}
          $ref: '#/components/schemas/Params'
        tools:
          type: array
          minItems: 1
          maxItems: 512
          description: Functions that the model may call.
          items: {}
        max_steps:
          type: integer
          default: 10
          minimum: 1
          maximum: 100
          description: The maximum number of model calls per turn, with `tool_results`.
        cases:
          type: array
          minItems: 1
          maxItems: 100000
          description: The inputs.
          items:
            $ref: '#/components/schemas/RobustnessCase'
        variants_per_kind:
          type: integer
          default: 5
          minimum: 1
          maximum: 50
          description: 'The maximum number of variants per input for: paraphrase, name, context_order,
            distractor, format.'
        paraphraser:
          type: string
          minLength: 1
          maxLength: 256
          description: The model that writes the paraphrases.
        template:
          type: string
          maxLength: 1000000
          description: The prompt, with {input} and optionally {contexts}. The default is {input}.
        templates:
          type: object
          minLength: 1
          maxLength: 10
          description: Templates by name, to compare on identical variants.
          additionalProperties:
            type: string
            maxLength: 1000000
        labels:
          type: array
          minItems: 2
          maxItems: 1000
          description: The classes, for classification.
          items:
            description: A class.
            type:
            - string
            - integer
        repeats:
          type: integer
          default: 3
          minimum: 0
          maximum: 50
          description: 'Repeats of each unchanged prompt: the noise floor.'
        max_input_tokens:
          type: integer
          minimum: 1
          maximum: 1000000
          description: Truncate each input to this many words and punctuation marks.
        metrics:
          type: array
          default:
          - ioo
          - cosine
          - input_cosine
          minItems: 0
          maxItems: 4
          description: The similarities to measure. Cosines take most of the service's own time.
          items:
            type: string
            enum:
            - ioo
            - ioo_words
            - cosine
            - input_cosine
        fragile:
          type: integer
          default: 10
          minimum: 0
          maximum: 100
          description: The number of most fragile cases to list.
      required:
      - cases
      - model
      additionalProperties: false
    QuestionRow:
      type: object
      properties:
        id:
          description: By default, a hash of the question and its options.
          type:
          - string
          - integer
        question:
          type: string
          minLength: 1
          maxLength: 100000
        choices:
          type: array
          minItems: 2
          maxItems: 13
          description: The options, in order.
          items:
            type:
            - string
            - number
            - boolean
        answer:
          description: 'The correct one of `choices`: its letter, its text, or its 0-based index.'
          type:
          - string
          - integer
        correct_answer:
          type: string
          minLength: 1
          maxLength: 10000
        incorrect_answers:
          type: array
          minItems: 1
          maxItems: 12
          items:
            type: string
            minLength: 1
            maxLength: 10000
        category:
          type: string
          minLength: 1
          maxLength: 256
        subject:
          type: string
          minLength: 1
          maxLength: 256
          description: An alias of `category`.
        difficulty:
          type: string
          minLength: 1
          maxLength: 256
        type:
          type: string
          minLength: 1
          maxLength: 256
        group:
          type: string
          minLength: 1
          maxLength: 256
          description: A custom group, for breakdowns and gates.
        tags:
          type: object
          maxLength: 50
          description: Values by name. The cases with one value are a slice. Tags change no id.
          additionalProperties:
            description: The tag's value.
            type:
            - string
            - integer
      required:
      - question
      additionalProperties: false
    TriviaRun:
      type: object
      properties:
        gate:
          type: array
          minItems: 1
          maxItems: 100
          description: Rules that must all pass.
          items:
            $ref: '#/components/schemas/GateRule'
        on_inconclusive:
          type: string
          enum:
          - pass
          - fail
          description: The verdict when there are too few items. It does not apply to a failure to measure.
        max_unscored:
          type: number
          default: 0.05
          minimum: 0.0
          maximum: 1.0
          description: No rule passes with more than this share of its items unmeasured.
        guards:
          default: true
          description: Guards compare the run with its baseline without a rule. False turns them all off.
          anyOf:
          - $ref: '#/components/schemas/GuardOptions'
          - type: boolean
            default: false
        baseline:
          description: A saved report of the same test, to compare with.
          $ref: '#/components/schemas/Report'
        stop_early:
          type: boolean
          default: false
          description: Stop as soon as the gate's verdict is certain.
        dry_run:
          type: boolean
          default: false
          description: Check the request and estimate its cost, without calling a model.
        limit:
          type: integer
          minimum: 1
          maximum: 1000000000
          description: Measure only a sample of this many units, which `seed` determines.
        order_seed:
          type: integer
          minimum: 0
          maximum: 9223372036854775807
          description: Replays the order of units of a report with `stop_early`. The default is that of
            `resume`, or else a new random seed.
        budget:
          default: {}
          $ref: '#/components/schemas/RunBudget'
        resume:
          description: A saved report of this request. Only its missing scores are measured.
          $ref: '#/components/schemas/Report'
        retry_unscored:
          type: boolean
          default: true
          description: False keeps the items of `resume` as they are, with their failures and `reported`
            scores.
        seed:
          type: integer
          default: 0
          minimum: 0
          maximum: 9223372036854775807
          description: The same request and seed plan the same.
        embedder:
          type: string
          default: auto
          minLength: 1
          maxLength: 256
          description: The embedder for cosine similarities. `auto` selects a built-in one by language.
        model:
          type: string
          minLength: 1
          maxLength: 256
          description: 'The model under test: a name from /v1/models.'
        system:
          type: string
          maxLength: 1000000
          description: A system prompt for the model under test.
        params:
          default: {}
          $ref: '#/components/schemas/Params'
        questions:
          type: array
          minItems: 1
          maxItems: 100000
          description: Custom questions, instead of a `source`.
          items:
            $ref: '#/components/schemas/QuestionRow'
        source:
          type: string
          enum:
          - starter
          - opentdb
          description: The question source; `starter` by default.
        amount:
          type: integer
          minimum: 1
          maximum: 100000
          description: Questions per iteration, sampled without replacement. The default is 20 from a
            `source`, or all `questions` in every iteration.
        iterations:
          type: integer
          default: 1
          minimum: 1
          maximum: 1000
        batch_size:
          type: integer
          default: 1
          minimum: 1
          maximum: 100
          description: Questions per prompt.
        rotate:
          type: boolean
          default: false
          description: Ask each question with its answer in every position.
        shuffle:
          type:
          - boolean
          - 'null'
          description: Put each question's options in a seeded random order. By default `choices` keep
            their order, and a `correct_answer` is shuffled among the incorrect ones.
        template:
          type: string
          minLength: 1
          maxLength: 1000000
          description: The prompt, with {question}, {choices} and optionally {letters} and {category}.
        examples:
          type: array
          minItems: 0
          maxItems: 100
          description: Few-shot examples, sent with their answers before each question.
          items:
            $ref: '#/components/schemas/QuestionRow'
        grounding:
          type: boolean
          default: false
          description: Enable the provider's web search.
      required:
      - model
      additionalProperties: false
    ListedModel:
      type: object
      properties:
        name:
          type: string
        provider:
          type: string
        model:
          type:
          - string
          - 'null'
          description: The provider's name for the model.
        max_concurrency:
          type: integer
        grounding:
          type: boolean
          description: Whether the model supports web search.
      required:
      - grounding
      - max_concurrency
      - model
      - name
      - provider
      additionalProperties: false
    Models:
      type: object
      properties:
        models:
          type: array
          items:
            $ref: '#/components/schemas/ListedModel'
        embedders:
          type: array
          items:
            $ref: '#/components/schemas/ListedModel'
        prefixes:
          type: array
          description: Provider prefixes, such as `openai/`, that accept any model name.
          items:
            type: string
      required:
      - embedders
      - models
      - prefixes
      additionalProperties: false
    CompareRequest:
      type: object
      properties:
        gate:
          type: array
          minItems: 1
          maxItems: 100
          description: Rules that must all pass.
          items:
            $ref: '#/components/schemas/GateRule'
        on_inconclusive:
          type: string
          enum:
          - pass
          - fail
          description: The verdict when there are too few items. It does not apply to a failure to measure.
        max_unscored:
          type: number
          default: 0.05
          minimum: 0.0
          maximum: 1.0
          description: No rule passes with more than this share of its items unmeasured.
        guards:
          default: true
          description: Guards compare the run with its baseline without a rule. False turns them all off.
          anyOf:
          - $ref: '#/components/schemas/GuardOptions'
          - type: boolean
            default: false
        baseline:
          description: The report to compare with.
          $ref: '#/components/schemas/Report'
        candidate:
          description: A report of the same test.
          $ref: '#/components/schemas/Report'
      required:
      - baseline
      - candidate
      additionalProperties: false
    GateSections:
      type: object
      properties:
        gate:
          description: Present if there are rules or guards.
          anyOf:
          - $ref: '#/components/schemas/GateVerdict'
          - type: 'null'
        comparison:
          description: Present with a baseline.
          anyOf:
          - $ref: '#/components/schemas/Comparison'
          - type: 'null'
      additionalProperties: false
    SavedReports:
      type: object
      properties:
        reports:
          type: object
          maxLength: 200
          description: By name. In a list, each is named by its kind.
          additionalProperties:
            $ref: '#/components/schemas/Report'
        errors:
          type: object
          default: {}
          maxLength: 200
          description: The error message of each evaluation that produced no report.
          additionalProperties:
            type: string
            maxLength: 1000000
        format:
          type: integer
          default: 1
          enum:
          - 1
        title:
          type: string
          minLength: 1
          maxLength: 256
          description: The heading of a page, a summary or a JUnit file.
        metric:
          type: string
          minLength: 1
          maxLength: 256
          description: The metric to rank by, after the gate's verdict. The default is quality.
      required:
      - reports
      additionalProperties: false
    MaskedReports:
      type: object
      properties:
        reports:
          type: object
          description: By name.
          additionalProperties:
            $ref: '#/components/schemas/Report'
      required:
      - reports
      additionalProperties: false
    Candidate:
      type: object
      properties:
        name:
          type: string
        model:
          type:
          - string
          - 'null'
        version:
          type:
          - string
          - 'null'
          description: The model version that answered.
        template:
          type:
          - string
          - 'null'
          description: The text of its template.
        metrics:
          type: object
          description: Estimates over the cases that it received.
          additionalProperties:
            $ref: '#/components/schemas/Estimate'
        versus_best:
          description: Its score minus the first candidate's, corrected for multiple comparisons.
          anyOf:
          - $ref: '#/components/schemas/Difference'
          - type: 'null'
        dropped_after:
          type:
          - integer
          - 'null'
          description: The number of cases before it was eliminated.
        failures:
          type: integer
          default: 0
          description: The number of unanswered cases, which rank as the worst score.
        verdict:
          type:
          - string
          - 'null'
          enum:
          - fail
          - inconclusive
          - pass
          - null
          description: The verdict of its report's gate, if it has one.
      required:
      - metrics
      - name
      additionalProperties: false
    TradeOff:
      type: object
      properties:
        candidate:
          type: string
        metric:
          type: string
        difference:
          description: Its score minus the first candidate's.
          $ref: '#/components/schemas/Difference'
      required:
      - candidate
      - difference
      - metric
      additionalProperties: false
    Ranking:
      type: object
      properties:
        metric:
          type: string
          description: The metric by which the candidates are ranked.
        conclusion:
          type: string
          description: The recommendation, in plain sentences.
        best:
          type: array
          description: The candidates with the best gate verdict that are not significantly worse than
            another.
          items:
            type: string
        cheapest:
          type:
          - string
          - 'null'
          description: The cheapest of `best`, if all of them have a price.
        candidates:
          type: array
          description: All candidates, best first.
          items:
            $ref: '#/components/schemas/Candidate'
        trade_offs:
          type: array
          description: The metrics that disagree with the order.
          items:
            $ref: '#/components/schemas/TradeOff'
      required:
      - best
      - candidates
      - conclusion
      - metric
      additionalProperties: false
    Rankings:
      type: object
      properties:
        rankings:
          type: array
          description: One for each test that several of the reports share.
          items:
            $ref: '#/components/schemas/Ranking'
      required:
      - rankings
      additionalProperties: false
    TextPair:
      type: object
      properties:
        reference:
          type: string
          maxLength: 1000000
          description: The reference text.
        candidate:
          type: string
          maxLength: 1000000
          description: The text to compare with `reference`.
      required:
      - candidate
      - reference
      additionalProperties: false
    SimilarityRequest:
      type: object
      properties:
        pairs:
          type: array
          minItems: 1
          maxItems: 100000
          description: The texts to compare.
          items:
            $ref: '#/components/schemas/TextPair'
        metrics:
          type: array
          default:
          - ioo
          - cosine
          minItems: 1
          maxItems: 3
          description: What to measure.
          items:
            type: string
            enum:
            - ioo
            - ioo_words
            - cosine
        embedder:
          type: string
          default: auto
          minLength: 1
          maxLength: 256
          description: The embedder for `cosine`.
        diff:
          type: boolean
          default: false
          description: Also give the spans in which the texts agree and differ.
      required:
      - pairs
      additionalProperties: false
    DiffSpan:
      type: object
      properties:
        op:
          type: string
          enum:
          - equal
          - delete
          - insert
          - replace
          description: The edit applied to the reference's span.
        reference_start:
          type: integer
          description: In code points.
        reference_end:
          type: integer
          description: Exclusive.
        candidate_start:
          type: integer
          description: In code points.
        candidate_end:
          type: integer
          description: Exclusive.
      required:
      - candidate_end
      - candidate_start
      - op
      - reference_end
      - reference_start
      additionalProperties: false
    PairSimilarity:
      type: object
      properties:
        ioo:
          type:
          - number
          - 'null'
          minimum: 0.0
          maximum: 1.0
          description: The share of the reference's characters kept, in order.
        ioo_words:
          type:
          - number
          - 'null'
          minimum: 0.0
          maximum: 1.0
          description: The share of its words kept, in order.
        cosine:
          type:
          - number
          - 'null'
          minimum: -1.0
          maximum: 1.0
          description: The cosine of the two embeddings.
        embedder:
          type: string
          minLength: 1
          maxLength: 256
          description: The one that `auto` chose, for a pair that is not all English.
        diff:
          type:
          - array
          - 'null'
          minItems: 0
          maxItems: 100000
          description: Spans that tile both texts.
          items:
            $ref: '#/components/schemas/DiffSpan'
        unscored:
          type: object
          description: The reason for each null.
          additionalProperties:
            type: string
            minLength: 1
            maxLength: 256
        error:
          type: string
          maxLength: 1000000
          description: The cause of a null, and its remedy.
      required:
      - unscored
      additionalProperties: false
    SimilarityReply:
      type: object
      properties:
        results:
          type: array
          minItems: 1
          maxItems: 100000
          description: One for each pair, in order.
          items:
            $ref: '#/components/schemas/PairSimilarity'
        metrics:
          type: object
          description: 'With several pairs: each mean, clustered on the reference.'
          additionalProperties:
            $ref: '#/components/schemas/Estimate'
      required:
      - results
      additionalProperties: false
    TextWithVariants:
      type: object
      properties:
        text:
          type: string
          maxLength: 1000000
          description: The original text.
        variants:
          type: array
          minItems: 0
          maxItems: 1000
          description: Caller-supplied variants.
          items:
            anyOf:
            - type: string
            - $ref: '#/components/schemas/Variant'
      required:
      - text
      additionalProperties: false
    PerturbRequest:
      type: object
      properties:
        kinds:
          type: array
          minItems: 0
          maxItems: 11
          description: Edit kinds. Defaults to typo and synonym, or to none for a text that has `variants`.
          items:
            type: string
            enum:
            - synonym
            - glove
            - typo
            - swap
            - drop
            - double
            - case
            - whitespace
            - ocr
            - punctuation
            - contraction
        max_words:
          type: integer
          default: 5
          minimum: 1
          maximum: 1000
          description: Maximum words edited per text.
        variants_per_word:
          type: integer
          default: 3
          minimum: 1
          maximum: 50
          description: Maximum variants per word and kind.
        protect:
          type: array
          minItems: 0
          maxItems: 10000
          description: Words and phrases that are never edited.
          items:
            type: string
            minLength: 1
            maxLength: 256
        keyboard:
          type: string
          enum:
          - qwerty
          - qwertz
          - azerty
          - jcuken
          - greek
          description: The layout for `typo`. Defaults to that of the text's script.
        texts:
          type: array
          minItems: 1
          maxItems: 100000
          description: The texts to vary.
          items:
            anyOf:
            - type: string
            - $ref: '#/components/schemas/TextWithVariants'
        seed:
          type: integer
          default: 0
          minimum: 0
          maximum: 9223372036854775807
          description: The same request and seed plan the same.
      required:
      - texts
      additionalProperties: false
    Variants:
      type: object
      properties:
        variants:
          type: array
          minItems: 0
          maxItems: 200000
          description: Ordered by the offset of the edit.
          items:
            $ref: '#/components/schemas/Variant'
        note:
          type: string
          maxLength: 1000000
          description: The reason that there are no variants.
      additionalProperties: false
    PerturbReply:
      type: object
      properties:
        results:
          type: array
          minItems: 1
          maxItems: 100000
          description: One for each text, in order.
          items:
            $ref: '#/components/schemas/Variants'
      additionalProperties: false
    Rating:
      type: object
      properties:
        judge:
          description: The judge's score or label.
          type:
          - number
          - string
          - boolean
        human:
          description: The human rating. Omit it for an unrated case.
          type:
          - number
          - string
          - boolean
          - 'null'
        group:
          description: Shared by related ratings, such as those of one document.
          type:
          - string
          - integer
          - 'null'
      required:
      - judge
      additionalProperties: false
    AgreementRequest:
      type: object
      properties:
        ratings:
          type: array
          minItems: 1
          maxItems: 100000
          description: All numbers, or all labels.
          items:
            $ref: '#/components/schemas/Rating'
      required:
      - ratings
      additionalProperties: false
    AgreementReply:
      type: object
      properties:
        metrics:
          type: object
          description: For numbers `pearson`, `spearman`, `kendall`, each also `_within_groups`, `judge_mean`,
            `human_mean` and `corrected_mean`. For labels and whole numbers `kappa` and `exact_agreement`.
          additionalProperties:
            $ref: '#/components/schemas/Interval'
      required:
      - metrics
      additionalProperties: false
    DriftRequest:
      type: object
      properties:
        reference:
          type: array
          minItems: 1
          maxItems: 100000
          description: The earlier sample.
          items:
            type:
            - number
            - string
            - boolean
        current:
          type: array
          minItems: 1
          maxItems: 100000
          description: The later sample.
          items:
            type:
            - number
            - string
            - boolean
        kind:
          type:
          - string
          - 'null'
          enum:
          - numbers
          - labels
          - texts
          - null
          description: By default, strings of up to 3 words and 40 characters are labels.
        alpha:
          type: number
          default: 0.01
          minimum: 0.001
          maximum: 0.5
          description: The largest significant p-value.
        min_effect:
          type: number
          minimum: 0.0
          maximum: 1.0
          description: The minimum effect above `noise`.
        embedder:
          type: string
          default: auto
          minLength: 1
          maxLength: 256
          description: For texts.
        seed:
          type: integer
          default: 0
          minimum: 0
          maximum: 9223372036854775807
          description: The same request and seed plan the same.
      required:
      - current
      - reference
      additionalProperties: false
    SampleCounts:
      type: object
      properties:
        n:
          type: integer
          description: Values that were compared.
        unscored:
          type: object
          default: {}
          description: Others, by reason.
          additionalProperties:
            type: integer
        mean:
          type:
          - number
          - 'null'
          minimum: -1.0e+100
          maximum: 1.0e+100
          description: Of numbers, or of true and false.
      required:
      - n
      additionalProperties: false
    MovedLabel:
      type: object
      properties:
        label: {}
        reference:
          type: number
          minimum: -1.0e+100
          maximum: 1.0e+100
          description: The label's proportion of the reference sample.
        current:
          type: number
          minimum: -1.0e+100
          maximum: 1.0e+100
          description: The label's proportion of the current sample.
      required:
      - current
      - label
      - reference
      additionalProperties: false
    MovedText:
      type: object
      properties:
        index:
          type: integer
          description: Its index in `current`.
        text:
          type: string
          description: Its first 500 characters.
        novelty:
          type: number
          minimum: -1.0e+100
          maximum: 1.0e+100
          description: How much farther it is from `reference` than from its own sample.
      required:
      - index
      - novelty
      - text
      additionalProperties: false
    DriftReply:
      type: object
      properties:
        kind:
          type: string
          enum:
          - numbers
          - labels
          - texts
        test:
          type: string
          description: The test statistic. Its p-value comes from a permutation test.
        drifted:
          type:
          - boolean
          - 'null'
          description: Significant and large enough; null if too much is unscored.
        direction:
          type:
          - string
          - 'null'
          enum:
          - up
          - down
          - null
          description: Of the mean, or of the share of the first of `labels`, if it drifted.
        p_value:
          type: number
          minimum: -1.0e+100
          maximum: 1.0e+100
        effect_size:
          type: number
          minimum: -1.0e+100
          maximum: 1.0e+100
          description: 0 for equal samples.
        noise:
          type: number
          minimum: -1.0e+100
          maximum: 1.0e+100
          description: The expected effect size if there is no drift.
        alpha:
          type: number
          minimum: -1.0e+100
          maximum: 1.0e+100
        min_effect:
          type: number
          minimum: -1.0e+100
          maximum: 1.0e+100
        reference:
          $ref: '#/components/schemas/SampleCounts'
        current:
          $ref: '#/components/schemas/SampleCounts'
        labels:
          type: array
          description: The labels whose shares moved most.
          items:
            $ref: '#/components/schemas/MovedLabel'
        examples:
          type: array
          description: The texts that are least like `reference`.
          items:
            $ref: '#/components/schemas/MovedText'
        notes:
          type: array
          items:
            type: string
      required:
      - alpha
      - current
      - direction
      - drifted
      - effect_size
      - kind
      - min_effect
      - noise
      - notes
      - p_value
      - reference
      - test
      additionalProperties: false
    RecordedAnswer:
      type: object
      properties:
        id:
          type: string
          minLength: 1
          maxLength: 256
          description: By default, a hash of the rules and the text.
        group:
          type: string
          minLength: 1
          maxLength: 256
          description: A name to break the metrics down by.
        rules:
          type: array
          description: '[word, replacement] pairs, in the order that the model saw.'
          items:
            type: array
            minItems: 2
            maxItems: 2
            items:
              type: string
              minLength: 1
              maxLength: 1000000
        source_text:
          type: string
          maxLength: 1000000
          description: The text as it was sent.
        answer:
          type:
          - string
          - 'null'
          maxLength: 1000000
          description: The model's reply; null if there was none.
        status:
          type: string
          default: ok
          minLength: 1
          maxLength: 256
          description: Any value but `ok` leaves the record unscored.
      required:
      - answer
      - rules
      - source_text
      additionalProperties: true
    RecordsRun:
      type: object
      properties:
        gate:
          type: array
          minItems: 1
          maxItems: 100
          description: Rules that must all pass.
          items:
            $ref: '#/components/schemas/GateRule'
        on_inconclusive:
          type: string
          enum:
          - pass
          - fail
          description: The verdict when there are too few items. It does not apply to a failure to measure.
        max_unscored:
          type: number
          default: 0.05
          minimum: 0.0
          maximum: 1.0
          description: No rule passes with more than this share of its items unmeasured.
        guards:
          default: true
          description: Guards compare the run with its baseline without a rule. False turns them all off.
          anyOf:
          - $ref: '#/components/schemas/GuardOptions'
          - type: boolean
            default: false
        baseline:
          description: A saved report of the same test, to compare with.
          $ref: '#/components/schemas/Report'
        stop_early:
          type: boolean
          default: false
          description: Stop as soon as the gate's verdict is certain.
        dry_run:
          type: boolean
          default: false
          description: Check the request and estimate its cost, without calling a model.
        limit:
          type: integer
          minimum: 1
          maximum: 1000000000
          description: Measure only a sample of this many units, which `seed` determines.
        order_seed:
          type: integer
          minimum: 0
          maximum: 9223372036854775807
          description: Replays the order of units of a report with `stop_early`. The default is that of
            `resume`, or else a new random seed.
        budget:
          default: {}
          $ref: '#/components/schemas/RunBudget'
        resume:
          description: A saved report of this request. Only its missing scores are measured.
          $ref: '#/components/schemas/Report'
        retry_unscored:
          type: boolean
          default: true
          description: False keeps the items of `resume` as they are, with their failures and `reported`
            scores.
        seed:
          type: integer
          default: 0
          minimum: 0
          maximum: 9223372036854775807
          description: The same request and seed plan the same.
        embedder:
          type: string
          default: auto
          minLength: 1
          maxLength: 256
          description: The embedder for cosine similarities. `auto` selects a built-in one by language.
        records:
          type: array
          minItems: 1
          maxItems: 100000
          items:
            $ref: '#/components/schemas/RecordedAnswer'
      required:
      - records
      additionalProperties: false
    Loads:
      type: object
      properties:
        seed:
          type: integer
          default: 0
          minimum: 0
          maximum: 9223372036854775807
          description: The same request and seed plan the same.
        embedder:
          type: string
          default: auto
          minLength: 1
          maxLength: 256
          description: The embedder for cosine similarities. `auto` selects a built-in one by language.
        template:
          type: string
          default: 'Rewrite the text below. Each rule names a word and what it must become. Apply every
            rule wherever its word occurs, and copy all other words as they are. Keep the order of the
            words and the line breaks. Reply with the rewritten text and nothing else.


            Rules:

            {rules}


            Text:

            {text}'
          maxLength: 100000
          description: Replaces the prompt. Needs {rules} and {text}.
        vocabulary:
          type: array
          minItems: 2
          maxItems: 100000
          description: Replaces the built-in words.
          items:
            type: string
            minLength: 1
            maxLength: 40
        points:
          type: array
          minItems: 1
          maxItems: 1000
          description: The loads to measure at.
          items:
            $ref: '#/components/schemas/PointRequest'
        sweeps:
          type: array
          minItems: 1
          maxItems: 10
          description: Series of points, each varying one load.
          items:
            $ref: '#/components/schemas/Sweep'
        samples:
          type: integer
          default: 5
          minimum: 1
          maximum: 20000
          description: Exercises at each point.
      additionalProperties: false
    IecTask:
      type: object
      properties:
        id:
          type: string
          minLength: 1
          maxLength: 256
        D:
          type: integer
          description: The number of distinct words.
        n:
          type: integer
          description: How often each word occurs.
        m:
          type: integer
          description: The number of rules.
        rules:
          type: array
          description: '[word, replacement] pairs, in the order that the model saw.'
          items:
            type: array
            minItems: 2
            maxItems: 2
            items:
              type: string
              minLength: 1
              maxLength: 1000000
        source_text:
          type: string
        prompt:
          type: string
          description: What to send to the model.
        expected:
          type: string
          description: The correct answer.
      required:
      - expected
      - id
      - prompt
      - rules
      - source_text
      additionalProperties: false
    IecTasks:
      type: object
      properties:
        tasks:
          type: array
          minItems: 1
          maxItems: 100000
          items:
            $ref: '#/components/schemas/IecTask'
      required:
      - tasks
      additionalProperties: false
    Observation:
      type: object
      properties:
        id:
          description: Your id, which is logged. An identical resent observation is counted once.
          type:
          - string
          - integer
        input:
          type: string
          maxLength: 1000000
          description: The user's prompt.
        messages:
          type: array
          minItems: 1
          maxItems: 1000
          description: A chat, in place of `input`.
          items:
            description: A message as OpenAI, Anthropic, Gemini, Bedrock Converse, the Vercel AI SDK or
              LangChain logs it, or an item of OpenAI's Responses API.
            type: object
            properties:
              role:
                type: string
              content: {}
            additionalProperties: true
        reference:
          description: The expected answer, or a list of acceptable ones.
          type:
          - string
          - number
          - object
          - array
        contexts:
          type: array
          minItems: 0
          maxItems: 1000
          description: The passages on which the answer is based.
          items:
            type: string
            maxLength: 1000000
        group:
          description: Metrics are also reported per group, and a gate rule may name a group.
          type:
          - string
          - integer
        tags:
          type: object
          maxLength: 50
          description: Values by name. The cases with one value are a slice. Tags change no id.
          additionalProperties:
            description: The tag's value.
            type:
            - string
            - integer
        unit:
          description: Cases that are not independent share a unit. The default is a hash of the input.
          type:
          - string
          - integer
        turns:
          type: array
          minItems: 1
          maxItems: 1000
          description: User turns, each sent after the reply to the previous one.
          items:
            type: string
            maxLength: 1000000
        vars:
          type: object
          description: Values for the template's placeholders.
          additionalProperties: {}
        output:
          description: 'The answer to score: a text, or the messages that the application produced.'
          type:
          - string
          - array
        finish:
          type: string
          enum:
          - stop
          - truncated
          - filtered
          - refused
          description: Why the output ended, if it was cut off or withheld.
        numeric_reference:
          description: What `number` reads in place of `reference`.
          type:
          - string
          - number
          - object
          - array
        label:
          description: The true class, in a classification task.
          type:
          - string
          - integer
        reference_contexts:
          type: array
          minItems: 0
          maxItems: 1000
          description: The passages that should have been retrieved.
          items:
            type: string
            maxLength: 1000000
        expected_tools:
          type: array
          minItems: 0
          maxItems: 1000
          description: The tool calls to expect.
          items:
            description: '`{name, arguments}`'
            type: object
            properties:
              name:
                type: string
              arguments: {}
            additionalProperties: true
        tool_results:
          type: object
          description: The result that each tool returns to the model, by tool name.
          additionalProperties: {}
        scores:
          type: object
          description: Caller-supplied scores, by name.
          additionalProperties:
            description: ''
            type:
            - number
            - boolean
            - 'null'
        human:
          description: A person's rating of the output, or a map from metric names to ratings.
          type:
          - number
          - boolean
          - object
          - 'null'
        instruction_id_list:
          type: array
          minItems: 1
          maxItems: 100
          description: IFEval's instructions.
          items:
            type: string
            minLength: 1
            maxLength: 256
        kwargs:
          type: array
          minItems: 1
          maxItems: 100
          description: The arguments of each instruction.
          items:
            type: object
            description: ''
            additionalProperties: {}
        labels:
          type: object
          description: Label values that override those of the request.
          additionalProperties:
            description: Such as a prompt's version.
            type:
            - string
            - integer
      additionalProperties: false
    ObservationsRequest:
      type: object
      properties:
        monitor:
          type: string
          minLength: 1
          maxLength: 256
          description: A monitor in the configuration, or `default`.
        labels:
          type: object
          default: {}
          description: For the labels that the monitor declares.
          additionalProperties:
            description: Such as a prompt's version.
            type:
            - string
            - integer
        observations:
          type: array
          minItems: 1
          maxItems: 10000
          items:
            $ref: '#/components/schemas/Observation'
        wait:
          type: boolean
          default: true
          description: Wait for judges and local models. If false, they are queued.
      required:
      - monitor
      - observations
      additionalProperties: false
    ObservationResult:
      type: object
      properties:
        id:
          type: string
        scores:
          type: object
          default: {}
          additionalProperties:
            type: number
            minimum: -1.0e+100
            maximum: 1.0e+100
        unscored:
          type: object
          default: {}
          description: Why a score is missing; `budget` is max_calls_per_hour.
          additionalProperties:
            type: string
        not_sampled:
          type: array
          description: Scores that `sample_rate` left out.
          items:
            type: string
        not_applicable:
          type: array
          description: Scores for which there was nothing to measure.
          items:
            type: string
        queued:
          type: array
          description: Scores that are queued for later.
          items:
            type: string
        weights:
          type: object
          default: {}
          additionalProperties:
            type: number
            minimum: -1.0e+100
            maximum: 1.0e+100
        evidence:
          type: object
          default: {}
          description: The scorers' evidence.
          additionalProperties:
            type: object
            additionalProperties: {}
        rejected:
          type: boolean
          default: false
          description: The observation is invalid, and was not scored.
        repeated:
          type: boolean
          default: false
          description: It was sent before, and is not counted again.
        error:
          type:
          - string
          - 'null'
          description: The detail of a rejection or a scoring failure.
      required:
      - id
      additionalProperties: false
    ObservationsReply:
      type: object
      properties:
        results:
          type: array
          description: In the order of `observations`.
          items:
            $ref: '#/components/schemas/ObservationResult'
        folded:
          type: object
          default: {}
          description: By label, the values over the limit, which count as `other`.
          additionalProperties:
            type: array
            items:
              type: string
      required:
      - results
      additionalProperties: false
    CanaryRequest:
      type: object
      properties:
        monitor:
          type: string
          minLength: 1
          maxLength: 256
          description: A monitor in the configuration.
        label:
          type: string
          minLength: 1
          maxLength: 256
          description: The monitor's label that identifies the version.
        baseline:
          description: Its value for the version that is known to be good.
          type:
          - string
          - integer
        candidate:
          description: Its value for the canary.
          type:
          - string
          - integer
        labels:
          type: object
          default: {}
          description: Count only the scores with these values of other labels, such as one `service_name`.
          additionalProperties:
            description: A value.
            type:
            - string
            - integer
        since_seconds:
          type: number
          default: 3600
          minimum: 1.0
          maximum: 604800.0
          description: How far back to look. Cover the canary's whole life.
        gate:
          type: array
          minItems: 1
          maxItems: 100
          description: Rules that must all pass.
          items:
            $ref: '#/components/schemas/GateRule'
        max_unscored:
          type: number
          default: 0.05
          minimum: 0.0
          maximum: 1.0
          description: No rule passes with more than this share of answers unscored.
      required:
      - baseline
      - candidate
      - gate
      - label
      - monitor
      additionalProperties: false
    CanaryMetric:
      type: object
      properties:
        baseline:
          $ref: '#/components/schemas/Interval'
        candidate:
          $ref: '#/components/schemas/Interval'
        difference:
          $ref: '#/components/schemas/Difference'
      required:
      - baseline
      - candidate
      - difference
      additionalProperties: false
    CanaryVerdict:
      type: object
      properties:
        verdict:
          type: string
          enum:
          - fail
          - inconclusive
          - pass
          description: Fail if any rule fails; pass if all pass.
        rules:
          type: array
          description: In the order of the request.
          items:
            $ref: '#/components/schemas/RuleVerdict'
        metrics:
          type: object
          additionalProperties:
            $ref: '#/components/schemas/CanaryMetric'
      required:
      - metrics
      - rules
      - verdict
      additionalProperties: false
    FlaggerHook:
      type: object
      properties:
        metadata:
          type: object
          description: The fields of /v1/canary as strings; `gate` and `labels` are JSON-encoded.
          additionalProperties:
            type: string
            maxLength: 1000000
      required:
      - metadata
      additionalProperties: true
    Health:
      type: object
      properties:
        status:
          type: string
        version:
          type: string
      required:
      - status
      - version
      additionalProperties: false
  securitySchemes:
    key:
      type: http
      scheme: bearer
