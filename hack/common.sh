# Shared by the scripts that fetch programs.
hack=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
cache=${BULKHEAD_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/bulkhead}
conda=$(command -v micromamba || command -v mamba || command -v conda || true)

# conda_install PREFIX PACKAGE starts from an empty prefix, in case an earlier fetch was cut off.
conda_install() {
  rm -rf "$1"
  "$conda" create -y -q -p "$1" --override-channels -c conda-forge "$2" >&2
}
