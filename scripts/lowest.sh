#!/usr/bin/env bash
# Installs both packages at their lowest bounds, in throwaway environments, and tries them.
# The arguments are for pytest. Without any, it runs the tour.
set -euo pipefail
cd "$(dirname "$0")/.."
unset PYTHONPATH
export NO_GCE_CHECK=true ORT_DISABLE_TELEMETRY=1

directory=$(mktemp -d)
trap 'kill $(jobs -p) 2> /dev/null; wait; rm -rf "$directory"' EXIT

install() {
  uv venv --quiet --python 3.14 "$directory/$1"
  uv pip install --quiet --python "$directory/$1" --resolution lowest-direct --reinstall "$2"
}
install service '.[jobs]'
install client ./clients/python
uv pip install --quiet --python "$directory/service" pytest pytest-timeout hypothesis
uv pip freeze --quiet --python "$directory/service" | paste -s -d ' '

CI=true "$directory/service/bin/pytest" "${@:-tests/server/test_tour.py}"

cd "$directory"
service/bin/driftgauge serve --port 0 2> log &
printf 'output,reference\nOslo,Oslo\n' > cases.csv
echo 'evaluations: {one: {kind: cases, cases: cases.csv, scorers: [{type: exact}]}}' > suite.yaml
until url=$(grep -o 'http://[0-9.:]*' log); do kill -0 $! && sleep 0.2 || exit 1; done
client/bin/driftgauge run suite.yaml --url "$url" --out results.json --html report.html
