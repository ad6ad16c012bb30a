# shellcheck shell=bash
# A throwaway etcd and kube-apiserver on loopback. There are no nodes, and no controllers
# unless start_controllers is called.
# Source it, set $etcd and $kube_apiserver (see servers.sh), then call start_cluster.

# shellcheck source=scripts/lib/servers.sh
source "$(dirname "${BASH_SOURCE[0]}")/servers.sh"

server_pids=()

# Sets $cluster_folder, which holds a kubeconfig. However the script ends, the cluster goes with it.
start_cluster() {
    trap stop_cluster EXIT
    trap 'exit 129' HUP
    trap 'exit 130' INT
    trap 'exit 141' PIPE
    trap 'exit 143' TERM
    cluster_folder=$(mktemp -d "${TMPDIR:-/tmp}/kyverno-cluster.XXXXXX")
    admin_token=$(openssl rand -hex 16)
    echo "$admin_token,admin,admin,system:masters" >"$cluster_folder/tokens.csv"
    openssl genrsa -out "$cluster_folder/accounts.key" 2048 2>/dev/null
    # A second way in, as kubeadm's clusters have: a client certificate, here its own authority.
    openssl req -x509 -newkey rsa:2048 -nodes -subj /O=system:masters/CN=admin \
        -keyout "$cluster_folder/admin.key" -out "$cluster_folder/admin.crt" 2>/dev/null

    # etcd has no authentication, so it listens only on sockets in our private folder.
    spawn "$etcd" --data-dir etcd --unsafe-no-fsync --quota-backend-bytes 8000000000 \
        --listen-client-urls unix://client:0 --advertise-client-urls unix://client:0 \
        --listen-peer-urls unix://peer:0 --initial-advertise-peer-urls unix://peer:0 \
        --initial-cluster default=unix://peer:0

    until start_api_server $((20000 + RANDOM % 12000)); do
        grep -q "address already in use" "$cluster_folder/kube-apiserver.log" && continue
        tail -n 15 "$cluster_folder"/*.log >&2
        fail "the API server did not start"
    done
    write_kubeconfig
}

# Runs the controllers of workloads, and the type checker of admission policies, against the cluster.
# Set $kube_controller_manager first.
# Without nodes their Pods stay pending, until someone writes another status.
start_controllers() {
    spawn "$kube_controller_manager" --kubeconfig kubeconfig --leader-elect=false --secure-port 0 \
        --controllers deployment,replicaset,statefulset,job,cronjob,garbagecollector,validatingadmissionpolicy-status-controller
    local deadline=$((SECONDS + 180))
    while kill -0 $! 2>/dev/null && ((SECONDS < deadline)); do
        grep -qsE "Started controller|Caches are synced" "$cluster_folder/kube-controller-manager.log" && return
        sleep 0.2
    done
    tail -n 15 "$cluster_folder/kube-controller-manager.log" >&2
    fail "the controller manager did not start"
}

stop_cluster() {
    trap '' HUP INT TERM
    if ((${#server_pids[@]})); then
        { kill -KILL "${server_pids[@]}" || true; wait "${server_pids[@]}" || true; } 2>/dev/null
    fi
    rm -rf "${cluster_folder:-}"
}

spawn() {
    (cd "$cluster_folder" && exec "$@" </dev/null >"$(basename "$1").log" 2>&1) &
    server_pids+=($!)
}

start_api_server() {
    server_url=https://127.0.0.1:$1
    spawn "$kube_apiserver" --etcd-servers unix://client:0 \
        --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port "$1" --cert-dir certificates \
        --token-auth-file tokens.csv --client-ca-file admin.crt --authorization-mode RBAC --allow-privileged \
        --service-account-key-file accounts.key --service-account-signing-key-file accounts.key \
        --service-account-issuer https://kubernetes.default.svc --disable-admission-plugins ServiceAccount \
        --service-cluster-ip-range 10.96.0.0/16 --endpoint-reconciler-type none
    local deadline=$((SECONDS + 180))
    while kill -0 "${server_pids[0]}" 2>/dev/null && kill -0 $! 2>/dev/null && ((SECONDS < deadline)); do
        sleep 0.2
        # Until the log says so, the port could be someone else's.
        grep -qs "Serving securely" "$cluster_folder/kube-apiserver.log" || continue
        { api /readyz && api /api/v1/namespaces/default; } >/dev/null 2>&1 && return
    done
    return 1
}

# Ends the API server as a crash would, and leaves etcd running. It must be the last server started.
kill_api_server() {
    { kill -KILL "${server_pids[-1]}" && wait "${server_pids[-1]}"; } 2>/dev/null || true
    unset 'server_pids[-1]'
}

write_kubeconfig() {
    cat >"$cluster_folder/kubeconfig" <<EOF
apiVersion: v1
kind: Config
current-context: throwaway
contexts:
- {name: throwaway, context: {cluster: throwaway, user: admin}}
clusters:
- {name: throwaway, cluster: {server: "$server_url", certificate-authority: certificates/apiserver.crt}}
users:
- {name: admin, user: {token: "$admin_token"}}
EOF
}

# api PATH [CURL OPTIONS]: one request as the administrator.
api() {
    curl --disable --fail --silent --show-error --noproxy '*' --max-time 30 \
        --cacert "$cluster_folder/certificates/apiserver.crt" --header "Authorization: Bearer $admin_token" \
        "${@:2}" "$server_url$1"
}

# Creates the objects of YAML files that are in block style, with `---` between documents.
create_objects() {
    local document
    awk -v folder="$cluster_folder" '
        FNR == 1 || $0 == "---" { close(file); file = sprintf("%s/object-%04d.yaml", folder, ++count) }
        { print > file }' "$@"
    for document in "$cluster_folder"/object-*.yaml; do
        api "$(collection_of "$document")" --header "Content-Type: application/yaml" --data-binary "@$document" >/dev/null
        rm "$document"
    done
}

collection_of() {
    awk '
        /^apiVersion:/ { root = ($2 == "v1" ? "/api/" : "/apis/") $2 }
        /^kind:/ { plural = tolower($2) ($2 ~ /s$/ ? "es" : "s") }
        /^  namespace:/ { scope = "/namespaces/" $2 }
        END { print root scope "/" plural }' "$1"
}
