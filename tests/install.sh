#!/usr/bin/env bash
# Installs the last commit as a user would, from a git URL and from the packaged crate, and runs it.
# Then builds it from what the Dockerfile is given.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
target=${CARGO_TARGET_DIR:-$PWD/target}/install

install_and_run() { # install_and_run NAME SOURCE...
  cargo install --debug --locked --target-dir "$target" --root "$work/$1" "${@:2}"
  "$work/$1/bin/serin" crds | grep -F 'name: canaries.flagger.app'
  "$work/$1/bin/serin" simulate examples/gateway-api.yaml --scenario gate-closed | grep -F GateTimedOut
  { "$work/$1/bin/serin" import tests/cli/rollouts.yaml || true; } | grep -F 'kind: Canary'
  # From another folder, to show that the pages are part of the program.
  (cd "$work" && exec timeout 60 "$1/bin/serin" dashboard --demo --port 0 >"$1/address") &
  local dashboard=$!
  until grep -qs http "$work/$1/address"; do
    kill -0 $dashboard
    sleep 0.2
  done
  # The token is exchanged for a cookie, which curl must keep over the redirect.
  curl --silent --show-error --fail --noproxy '*' --location --cookie '' \
    "$(grep -o 'http.*' "$work/$1/address" | sed 's|/?|/shop/checkout?|')" |
    grep -oF 'Waiting for gate'
  kill $dashboard
}

git clone --quiet . "$work/serin"
install_and_run from-git --git "file://$work/serin" serin

cargo package --locked --no-verify --manifest-path "$work/serin/Cargo.toml" --target-dir "$work/package"
tar -C "$work" -xf "$work"/package/package/serin-*.crate
install_and_run from-crate --path "$work"/serin-*/

# The Dockerfile's two steps, on no more files than .dockerignore admits.
mkdir "$work/context"
sed -n 's/^!//p' .dockerignore | xargs git -C "$work/serin" archive HEAD | tar -x -C "$work/context"
cd "$work/context"
cargo rustc --locked --bin serin --target-dir "$target" -- -C target-feature=+crt-static
packaging/image-root "$target/debug/serin" "$work/image"
"$work/image/usr/bin/serin" --version
