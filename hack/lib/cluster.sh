# shellcheck shell=bash
# A throwaway control plane on loopback. Needs etcd, kube-apiserver and kubectl on PATH.

# shellcheck source=hack/lib/processes.sh
source "$(dirname "${BASH_SOURCE[0]}")/processes.sh"

cluster_ca=$scratch/certs/apiserver.crt
api_host=127.0.0.1

# start_cluster [KUBE_APISERVER_FLAG...] exports an administrator's KUBECONFIG and sets api_port.
# shellcheck disable=SC2120 # The flags are optional.
start_cluster() {
  local etcd_url peer_url token
  etcd_url=http://127.0.0.1:$(free_port)
  peer_url=http://127.0.0.1:$(free_port)
  api_port=$(free_port)
  token=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
  echo "$token,admin,admin,system:masters" >"$scratch/tokens.csv"

  # etcd 3.4 refuses to start on Arm without this variable, and ignores it elsewhere.
  start etcd env ETCD_UNSUPPORTED_ARCH=arm64 etcd --data-dir="$scratch/etcd" --unsafe-no-fsync \
    --listen-client-urls="$etcd_url" --advertise-client-urls="$etcd_url" --listen-peer-urls="$peer_url"
  # The serving key, which the server makes first, also signs tokens: that spares us openssl.
  start kube-apiserver kube-apiserver --etcd-servers="$etcd_url" \
    --bind-address="$api_host" --advertise-address="$api_host" --secure-port="$api_port" \
    --endpoint-reconciler-type=none --cert-dir="$scratch/certs" \
    --token-auth-file="$scratch/tokens.csv" --authorization-mode=RBAC \
    --service-cluster-ip-range=10.96.0.0/12,fd00:96::/112 \
    --service-account-issuer=https://kubernetes.default.svc \
    --service-account-key-file="$scratch/certs/apiserver.key" \
    --service-account-signing-key-file="$scratch/certs/apiserver.key" "$@"

  export KUBECONFIG=$scratch/admin.kubeconfig KUBECACHEDIR=$scratch/kubectl-cache
  write_kubeconfig "$KUBECONFIG" "$token"
  await kube-apiserver kubectl get --raw=/readyz --request-timeout=5s
  await kube-apiserver kubectl get namespace default kube-system
}

# write_kubeconfig FILE TOKEN [HOST]
write_kubeconfig() {
  cat >"$1" <<YAML
apiVersion: v1
kind: Config
current-context: local
contexts: [{name: local, context: {cluster: local, user: local}}]
clusters: [{name: local, cluster: {server: "https://${3:-$api_host}:$api_port", certificate-authority: "$cluster_ca"}}]
users: [{name: local, user: {token: "$2"}}]
YAML
  chmod 0600 "$1"
}

# mirrored_addresses NAMESPACE SERVICE prints the addresses in the Service's slices, sorted, on one line.
mirrored_addresses() {
  kubectl get endpointslices --namespace="$1" --selector="kubernetes.io/service-name=$2" \
    --output=jsonpath='{range .items[*].endpoints[*]}{.addresses[0]}{"\n"}{end}' |
    LC_ALL=C sort | paste -sd ' ' -
}

# mirrors NAMESPACE SERVICE [ADDRESS...] succeeds if the slices hold exactly these addresses.
mirrors() {
  local found
  found=$(mirrored_addresses "$1" "$2") || return 1
  [[ $found == "${*:3}" ]] || { say "the slices of $1/$2 hold [$found], not [${*:3}]" && return 1; }
}
