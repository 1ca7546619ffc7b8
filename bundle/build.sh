#!/usr/bin/env bash
# Write one archive that installs the product without a network, and print its path.
# Usage: bundle/build.sh PYTHON OUTPUT_DIRECTORY. The wheels are those for PYTHON's version and platform.
set -euo pipefail
python=$1
output_directory=$(realpath -m "$2")
cd "$(dirname "$0")/.."

version=$("$python" -c 'import airq_core; print(airq_core.__version__)')
python_version=$("$python" -c 'import sysconfig; print(sysconfig.get_python_version())')
name="airq-forecast-$version-python$python_version-$(uname -m)"
staging_directory=$(mktemp -d)
trap 'rm -rf "$staging_directory"' EXIT
root="$staging_directory/$name"
mkdir -p "$root" "$output_directory"

"$python" -m pip wheel --quiet --wheel-dir "$root/wheels" --constraint requirements.txt '.[postgres,dask]' pip >&2
echo "$python_version" > "$root/python-version"
cp -r bundle/install.sh deployments/airq.service README.md README.zh.md CHANGELOG.md docs "$root"
(cd "$root" && sha256sum wheels/* > SHA256SUMS)

# Wheels are compressed already.
tar --create --owner 0 --group 0 --file "$output_directory/$name.tar" --directory "$staging_directory" "$name"
echo "$output_directory/$name.tar"
