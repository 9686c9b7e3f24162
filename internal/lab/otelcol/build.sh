#!/bin/sh
# Builds the OpenTelemetry Collector that the lab's tests run, as DIR/otelcol. It takes a few
# minutes and needs only Go. DIR defaults to where "go install" puts programs.
#
# Usage: build.sh [DIR]
set -eu

manifest=$(cd "$(dirname "$0")" && pwd)/manifest.yaml
dir=${1:-$(go env GOBIN)}
dir=${dir:-$(go env GOPATH)/bin}
mkdir -p "$dir"
dir=$(cd "$dir" && pwd)

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
GOBIN=$work go install go.opentelemetry.io/collector/cmd/builder@v0.165.0
./builder --config "$manifest"
mv out/otelcol "$dir/otelcol"
echo "built $dir/otelcol"
