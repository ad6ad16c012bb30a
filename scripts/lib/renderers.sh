# shellcheck shell=bash
# Finds or fetches helm and kustomize. Source it, then call find_renderers or ensure_renderers.

# shellcheck source=scripts/lib/servers.sh
source "$(dirname "${BASH_SOURCE[0]}")/servers.sh"

renderers_cache=${XDG_CACHE_HOME:-$HOME/.cache}/kyverno-rs/renderers

# Sets $helm and $kustomize from what this machine already has.
# shellcheck disable=SC2034 # The script that sources this one uses them.
find_renderers() {
    helm=$(PATH=$PATH:$renderers_cache/bin command -v helm) &&
        kustomize=$(PATH=$PATH:$renderers_cache/bin command -v kustomize)
}

# The same, after a download if need be.
ensure_renderers() {
    find_renderers && return
    fetch_from_conda "$renderers_cache" kubernetes-helm kustomize || true
    find_renderers || fail "cannot fetch helm and kustomize: put them on PATH, or install micromamba"
}
