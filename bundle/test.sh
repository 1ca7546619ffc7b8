#!/usr/bin/env bash
# Install an archive from build.sh and run the demonstration, in a network namespace that has only loopback.
# Usage: bundle/test.sh PYTHON ARCHIVE. It needs `unshare` and `ip`, and root or unprivileged user namespaces.
set -euo pipefail
python=$(realpath "$1")
archive=$(realpath "$2")
work_directory=$(mktemp -d)
trap 'rm -rf "$work_directory"' EXIT
cd "$work_directory"
tar --extract --strip-components 1 --file "$archive"

env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME="$work_directory" LANG=C.UTF-8 PYTHON="$python" \
    unshare --net --map-root-user bash -euo pipefail <<'SCRIPT'
ip link set lo up
./install.sh installed
installed/bin/pip check
installed/bin/python -c 'import docx, eccodes, netCDF4, psycopg, pyproj, xarray; eccodes.codes_get_api_version()'
installed/bin/airq demo --no-serve < /dev/null
SCRIPT
echo "The bundle installs and runs without a network."
