name: driftgauge
description: Run a driftgauge suite, write the job summary, and fail the job unless the gate passes.

inputs:
  suite:
    description: The path of the suite file.
    required: true
  url:
    description: A running service. Without it, the service is installed and started for the run.
  api-key:
    description: The key of the service at `url`.
  config:
    description: The configuration file of the service that is started for the run.
  baseline:
    description: The results.json of an earlier run, to compare with.
  gate:
    description: Set to false to measure without the rules, as for a first baseline.
    default: "true"
  results:
    description: The folder for results.json, junit.xml, report.html and summary.md.
    default: driftgauge-results

outputs:
  verdict:
    description: pass, fail, inconclusive, or error for a mistake in the input.
    value: ${{ steps.run.outputs.verdict }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.14"
        update-environment: false
    - id: install
      name: Install driftgauge
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        URL: ${{ inputs.url }}
      run: |
        # This Python finds its own library by LD_LIBRARY_PATH, which a container job lacks.
        library=$(dirname "$PYTHON")/../lib
        echo "library=$library" >> "$GITHUB_OUTPUT"
        export LD_LIBRARY_PATH=$library${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}

        root=$GITHUB_ACTION_PATH/../..
        package=$root
        if [ -n "$URL" ]; then package=$root/clients/python; fi
        "$PYTHON" -m venv --clear "$RUNNER_TEMP/driftgauge"
        "$RUNNER_TEMP/driftgauge/bin/pip" install --quiet \
          --constraint "$root/requirements.txt" "$package"
    - id: run
      name: Run the suite
      shell: bash
      env:
        SUITE: ${{ inputs.suite }}
        DRIFTGAUGE_URL: ${{ inputs.url }}
        DRIFTGAUGE_API_KEY: ${{ inputs.api-key }}
        CONFIG: ${{ inputs.config }}
        BASELINE: ${{ inputs.baseline }}
        GATE: ${{ inputs.gate }}
        RESULTS: ${{ inputs.results }}
        LIBRARY: ${{ steps.install.outputs.library }}
      run: |
        if [ -n "$LIBRARY" ]; then
          export LD_LIBRARY_PATH=$LIBRARY${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
        fi
        options=(--out "$RESULTS/results.json" --junit "$RESULTS/junit.xml")
        options+=(--html "$RESULTS/report.html" --markdown "$RESULTS/summary.md")
        if [ -n "$CONFIG" ]; then options+=(--config "$CONFIG"); fi
        if [ -n "$BASELINE" ]; then options+=(--baseline "$BASELINE"); fi
        if [ "$GATE" = false ]; then options+=(--no-gate); fi
        rm -f -- "$RESULTS/summary.md"

        # The log quotes a model's answers, which the runner must not take for its own commands.
        token=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
        echo "::stop-commands::$token"
        code=0
        "$RUNNER_TEMP/driftgauge/bin/driftgauge" run "${options[@]}" -- "$SUITE" 2>&1 || code=$?
        echo "::$token::"

        verdicts=(pass fail error inconclusive)
        echo "verdict=${verdicts[code]:-error}" >> "$GITHUB_OUTPUT"
        if [ -f "$RESULTS/summary.md" ]; then
          cat -- "$RESULTS/summary.md"
        else
          echo "driftgauge gave no report. The log of this step says why."
        fi >> "$GITHUB_STEP_SUMMARY"
        exit "$code"
