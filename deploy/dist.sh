#!/bin/sh
# usage: dist.sh FOLDER VERSION OS/ARCH...
set -eu

dist=$1
version=${2:?"git can't name this source: set VERSION"}
shift 2

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p "$dist"

for platform; do
	os=${platform%/*}
	arch=${platform#*/}
	archive="$dist/stagger_${version}_${os}_$arch.tar.gz"
	GOOS=$os GOARCH=$arch go build -ldflags="-s -w -X main.version=$version" -o "$stage/stagger" .
	tar -czf "$archive" -C "$stage" stagger -C "$PWD" README.md CONTRIBUTING.md docs examples
	echo "$archive"
done

cd "$dist"
sum=$(command -v sha256sum || echo 'shasum -a 256')
$sum "stagger_${version}_"*.tar.gz >"stagger_${version}_checksums.txt"
