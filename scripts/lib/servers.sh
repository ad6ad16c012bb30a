# shellcheck shell=bash
# Finds or fetches etcd and kube-apiserver. Source it, then call find_servers or ensure_servers.

kubernetes_minor=1.34
servers_cache=${XDG_CACHE_HOME:-$HOME/.cache}/kyverno-rs/servers-$kubernetes_minor
envtest_index=${ENVTEST_INDEX:-https://raw.githubusercontent.com/kubernetes-sigs/controller-tools/HEAD/envtest-releases.yaml}

fail() {
    echo "error: $*" >&2
    exit 1
}

# Sets $etcd and $kube_apiserver, if both are in this folder.
use_servers_in() {
    [[ -x $1/etcd && -x $1/kube-apiserver ]] || return 1
    etcd=$(cd "$1" && pwd)/etcd
    kube_apiserver=$(cd "$1" && pwd)/kube-apiserver
}

# Sets $etcd and $kube_apiserver from what this machine already has.
find_servers() {
    if [[ -n ${KUBEBUILDER_ASSETS:-} ]]; then
        use_servers_in "$KUBEBUILDER_ASSETS" || fail "KUBEBUILDER_ASSETS ($KUBEBUILDER_ASSETS) lacks etcd or kube-apiserver"
        return
    fi
    # shellcheck disable=SC2034 # The script that sources this one uses them.
    etcd=$(command -v etcd) && kube_apiserver=$(command -v kube-apiserver) && return
    use_servers_in "$servers_cache/conda/bin" || use_servers_in "$servers_cache/envtest"
}

# The same, after a download if need be.
ensure_servers() {
    find_servers && return
    mkdir -p "$servers_cache"
    fetch_from_conda "$servers_cache/conda" "kubernetes-server=$kubernetes_minor" etcd || fetch_from_envtest
    find_servers || fail "the download holds no etcd and kube-apiserver; put them on PATH"
}

# Sets $kube_controller_manager: the one beside $kube_apiserver, or else the one on PATH.
find_controller_manager() {
    kube_controller_manager=$(dirname "$kube_apiserver")/kube-controller-manager
    [[ -x $kube_controller_manager ]] || kube_controller_manager=$(command -v kube-controller-manager)
}

# fetch_from_conda FOLDER PACKAGE...: installs packages of conda-forge in a new folder.
fetch_from_conda() {
    local tool folder=$1
    shift
    tool=$(command -v micromamba || command -v mamba || command -v conda) || return 1
    echo "Fetching $* from conda-forge into $folder" >&2
    rm -rf "$folder"
    "$tool" create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge "$@" >&2 && return
    rm -rf "$folder"
    return 1
}

# Runs in a subshell, for a trap of its own.
fetch_from_envtest() (
    echo "Fetching etcd and kube-apiserver $kubernetes_minor from the envtest release into $servers_cache" >&2
    download=$(mktemp -d "$servers_cache/download.XXXXXX")
    trap 'rm -rf "$download"' EXIT
    curl --fail --silent --show-error --location --output "$download/index" "$envtest_index" ||
        fail "cannot fetch $envtest_index; put etcd and kube-apiserver on PATH"
    read -r _ hash url < <(envtest_archives <"$download/index" | sort -n | tail -n 1) ||
        fail "envtest has no Kubernetes $kubernetes_minor for $(platform); put etcd and kube-apiserver on PATH"
    curl --fail --silent --show-error --location --output "$download/archive" "$url" || fail "cannot fetch $url"
    [[ $(openssl dgst -sha512 <"$download/archive" | awk '{ print $NF }') == "$hash" ]] ||
        fail "$url does not have the hash that $envtest_index gives"
    tar -xzf "$download/archive" -C "$download" || fail "cannot unpack $url"
    rm -rf "$servers_cache/envtest"
    mv "$download/controller-tools/envtest" "$servers_cache/envtest"
)

# From envtest's index: the patch number, hash and URL of each archive that suits this machine.
envtest_archives() {
    awk -v prefix="envtest-v$kubernetes_minor." -v suffix="-$(platform).tar.gz:" '
        $1 ~ /^envtest-/ { patch = substr($1, length(prefix) + 1) + 0; wanted = ($1 == prefix patch suffix); hash = url = "" }
        $1 == "hash:" { hash = $2 }
        $1 == "selfLink:" { url = $2 }
        wanted && hash != "" && url != "" { print patch, hash, url; wanted = 0 }'
}

platform() {
    echo "$(uname -s)-$(uname -m)" | tr '[:upper:]' '[:lower:]' | sed 's/x86_64/amd64/; s/aarch64/arm64/'
}
