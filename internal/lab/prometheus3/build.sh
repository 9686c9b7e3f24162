#!/bin/sh
# Builds the Prometheus 3 that the lab's tests run, as DIR/prometheus3 and DIR/promtool3. It takes
# about ten minutes and needs only Go. DIR defaults to where "go install" puts programs.
# The two programs of an official release work too, under these names.
#
# Usage: build.sh [DIR]
set -eu

module=github.com/prometheus/prometheus
version=v0.316.0 # Prometheus 3.16.0

dir=${1:-$(go env GOBIN)}
dir=${dir:-$(go env GOPATH)/bin}
mkdir -p "$dir"
dir=$(cd "$dir" && pwd)

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
go mod init scratch
go get -tool "$module/cmd/prometheus@$version" "$module/cmd/promtool@$version"
for program in prometheus promtool; do
	go build -tags remove_all_sd -o "$dir/${program}3" "$module/cmd/$program"
	echo "built $dir/${program}3"
done
