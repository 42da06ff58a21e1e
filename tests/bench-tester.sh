#!/usr/bin/env bash
# Sends the same load with `serin tester` and with Debian's hey, in turn, to the lab's app on loopback.
#
#   tests/bench-tester.sh [SECONDS [RUNS [CARGO PROFILE]]]
set -euo pipefail
cd "$(dirname "$0")/.."
seconds=${1:-20}
runs=${2:-3}
profile=${3:-release}
target=$(readlink -m "${CARGO_TARGET_DIR:-target}")
work=$(mktemp -d)
started=()
trap 'kill "${started[@]}" 2>/dev/null || true; rm -rf "$work"' EXIT

cargo build --quiet --locked --profile "$profile" --bin serin --example lab-app
(cd "$work" && apt-get -qq download hey 2>/dev/null && dpkg -x hey*.deb .)
app=127.0.0.1:28080
tester=127.0.0.1:28090
load=(-z "${seconds}s" -q 40 -c 50 "http://$app/")

await() { curl -sf --noproxy '*' --retry 20 --retry-all-errors --retry-delay 1 -o /dev/null "$1"; }
served() { curl -sf --noproxy '*' "http://$app/metrics" | awk '/_count/ { sum += $2 } END { print sum + 0 }'; }

# The process is read just before the load ends, since hey then exits.
measure() { # measure NAME PID REQUESTS-BEFORE
  local ticks peak
  sleep "$((seconds - 1)).8"
  ticks=$(awk '{ print $14 + $15 }' "/proc/$2/stat")
  peak=$(awk '/VmHWM/ { print $2 }' "/proc/$2/status")
  sleep 2
  awk -v name="$1" -v requests=$(($(served) - $3)) -v seconds="$seconds" -v ticks="$ticks" -v hz="$(getconf CLK_TCK)" -v peak="$peak" \
    'BEGIN { printf "%-13s %7.1f requests a second  %5.2f CPU seconds  %5.1f MiB\n", name, requests / seconds, ticks / hz, peak / 1024 }'
}

LISTEN=${app%:*} PORT=${app#*:} "$target/$profile/examples/lab-app" &
started+=($!)
await "http://$app/ready"
for ((run = 0; run < runs; run++)); do
  before=$(served)
  "$work/usr/bin/hey" "${load[@]}" >/dev/null &
  measure hey $! "$before"

  KUBECONFIG=/dev/null "$target/$profile/serin" tester --listen "${tester%:*}" --port "${tester#*:}" 2>/dev/null &
  pid=$!
  started=("${started[0]}" "$pid")
  await "http://$tester/healthz"
  before=$(served)
  curl -sf --noproxy '*' -d "{\"metadata\": {\"cmd\": \"hey ${load[*]}\"}}" "http://$tester/"
  measure "serin tester" "$pid" "$before"
  kill "$pid" && wait "$pid"
done
