# shellcheck shell=bash
# Finds or fetches cosign and a registry. Source it, then call find_signing_tools or ensure_signing_tools.

# shellcheck source=scripts/lib/servers.sh
source "$(dirname "${BASH_SOURCE[0]}")/servers.sh"

signing_cache=${XDG_CACHE_HOME:-$HOME/.cache}/kyverno-rs/signing

# Sets $cosign. The one that was fetched comes first, since one on PATH may be older than version 3.
find_cosign() {
    # shellcheck disable=SC2034 # The script that sources this one uses it.
    cosign=$(PATH=$signing_cache/conda/bin:$PATH command -v cosign)
}

# Sets $registry to the server of the CNCF's Distribution, which Debian calls docker-registry.
find_registry() {
    # shellcheck disable=SC2034 # The script that sources this one uses it.
    registry=$(PATH=$PATH:$signing_cache/debian/usr/bin command -v docker-registry || command -v registry)
}

# Sets $cosign and $registry from what this machine already has.
find_signing_tools() {
    find_cosign && find_registry
}

# The same, after a download if need be.
ensure_signing_tools() {
    find_cosign || fetch_from_conda "$signing_cache/conda" cosign=3.0 || true
    find_cosign || fail "cannot fetch cosign: put version 3 on PATH, or install micromamba"
    find_registry || fetch_registry_from_debian || true
    find_registry || fail "cannot fetch a registry: install the package docker-registry, or put Distribution's \`registry\` on PATH"
}

# Unpacks the package instead of installing it, which needs no root and starts no service.
fetch_registry_from_debian() (
    command -v apt-get >/dev/null || exit
    echo "Fetching docker-registry from Debian into $signing_cache/debian" >&2
    mkdir -p "$signing_cache/debian" && cd "$signing_cache/debian" &&
        apt-get download -qq docker-registry >&2 &&
        dpkg-deb --extract docker-registry_*.deb . &&
        rm docker-registry_*.deb
)
