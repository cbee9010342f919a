# shellcheck shell=bash
# Sourced by the other scripts: goes to the repository's root, and into a new environment in $work.
set -euo pipefail
cd "$(dirname "$0")/.."

if [[ -z "${LOGITKIT_DATA:-}" && -d ../shared/data ]]; then
    LOGITKIT_DATA=$(cd ../shared/data && pwd)
    export LOGITKIT_DATA
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset PYTHONPATH
python3 -m venv "$work/environment"
# shellcheck disable=SC1091
source "$work/environment/bin/activate"

# Copies the tracked files, so that a build finds nothing left by an earlier one.
copy_source() {
    mkdir "$1"
    git ls-files -z | xargs -0 cp --parents --target-directory "$1"
}

# Cython's own helpers have unused parameters.
# shellcheck disable=SC2034
strict="-Wall -Wextra -Wno-unused-parameter -Werror"
