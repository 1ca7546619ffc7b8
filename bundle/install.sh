#!/usr/bin/env bash
# Install or upgrade airq-forecast from the wheels beside this script, without a network.
# Usage: ./install.sh [DIRECTORY]. The default is /opt/airq. PYTHON names the interpreter.
set -euo pipefail
target_directory=$(realpath -m "${1:-/opt/airq}")
cd "$(dirname "$0")"

required_version=$(cat python-version)
python=${PYTHON:-python$required_version}
found_version=$("$python" -c 'import sysconfig; print(sysconfig.get_python_version())' 2>/dev/null || echo none)
if [ "$found_version" != "$required_version" ]; then
    echo "This bundle needs Python $required_version, and $python is $found_version. Set PYTHON to its path." >&2
    exit 1
fi
if ! sha256sum --check --quiet SHA256SUMS; then
    echo "The bundle is incomplete or damaged. Copy the archive again." >&2
    exit 1
fi

# pip runs from its own wheel, because distributions ship ensurepip as a separate package.
"$python" -m venv --without-pip "$target_directory"
pip_wheel=$(echo wheels/pip-*.whl)
"$target_directory/bin/python" "$pip_wheel/pip" --isolated --quiet --disable-pip-version-check \
    install --no-index --no-deps --force-reinstall wheels/*.whl
"$target_directory/bin/airq" --version
echo "Installed in $target_directory. Try: $target_directory/bin/airq demo"
