# shellcheck shell=bash
# A cluster of one node that runs real pods: kubelet, containerd, scheduler, controller manager and kube-proxy.
# It pulls no image, and enforces neither memory limits nor NetworkPolicies.

# shellcheck source=tests/shell/lib/checks.sh
source "$(dirname "${BASH_SOURCE[0]}")/checks.sh"

(($$ == 1)) || die "this changes its network and mounts: run it through hack/test-node.sh"

node_ip=192.0.2.1
pod_range=198.51.100.0/24
service_range=203.0.113.0/24
runtime=$CONTAINER_RUNTIME_ROOT
busybox=$(find "$runtime" -name busybox -type f -path '*bin/*')
static_pods=$scratch/manifests
PATH=$runtime/usr/bin:$runtime/usr/sbin:$PATH
unset http_proxy https_proxy all_proxy HTTP_PROXY HTTPS_PROXY ALL_PROXY

# Leaves the node nothing of the host's to change.
confine_mounts() {
  local path setting
  mount --make-rprivate /
  for path in /run /var/lib /var/log /opt; do
    mount -t tmpfs tmpfs "$path"
  done
  for path in $(findmnt --noheadings --list --output=TARGET --types=cgroup,cgroup2); do
    mount -o remount,bind,ro "$path"
  done
  for path in /sys/module /proc/sys/vm /proc/sys/kernel /proc/sys/fs; do
    [[ -d $path ]] || continue
    mount --bind "$path" "$path"
    mount -o remount,bind,ro "$path"
  done
  # The kubelet insists on these values, so it is shown files that have them.
  for setting in vm/overcommit_memory=1 kernel/panic=10 kernel/panic_on_oops=1; do
    path=$(mktemp "$scratch/setting.XXXXXX")
    echo "${setting#*=}" >"$path"
    mount --bind "$path" "/proc/sys/${setting%=*}"
  done
  mount --make-rshared /
}

make_node_network() {
  hostname node
  ip link set lo up
  ip link add lan type bridge
  ip address add "$node_ip/24" dev lan
  ip link set lan up
  ip route add default dev lan
  echo 1 >/proc/sys/net/ipv4/ip_forward
}

start_containerd() {
  mkdir "$scratch/cni"
  cat >"$scratch/cni/pods.conflist" <<JSON
{"cniVersion": "1.0.0", "name": "pods", "plugins": [
  {"type": "ptp", "ipam": {"type": "host-local", "subnet": "$pod_range", "routes": [{"dst": "0.0.0.0/0"}]}}]}
JSON
  # In this mode runc does without cgroups.
  printf '#!/bin/sh\nexec "%s" --rootless=true "$@"\n' "$(command -v runc)" >"$scratch/runc"
  chmod +x "$scratch/runc"
  cat >"$scratch/containerd.toml" <<TOML
version = 2
[plugins."io.containerd.grpc.v1.cri"]
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
sandbox_image = "localhost/busybox:1"
cni = {bin_dir = "$runtime/usr/lib/cni", conf_dir = "$scratch/cni"}
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = {BinaryName = "$scratch/runc"}
TOML
  start containerd containerd --config="$scratch/containerd.toml"
  await containerd ctr version
}

# import_image NAME PROGRAM USER ENTRYPOINT makes an image that holds only the program. ENTRYPOINT is a JSON array,
# whose first entry is where the program goes.
import_image() {
  local directory architecture path
  directory=$(mktemp -d "$scratch/image.XXXXXX")
  architecture=$(dpkg --print-architecture)
  path=$(cut -d '"' -f 2 <<<"$4")
  install -D -m 0755 "$2" "$directory/root$path"
  tar -cf "$directory/layer.tar" -C "$directory/root" .
  cat >"$directory/config.json" <<JSON
{"architecture": "$architecture", "os": "linux", "config": {"User": "$3", "Entrypoint": $4},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum <"$directory/layer.tar" | cut -d ' ' -f 1)"]}}
JSON
  echo "[{\"Config\": \"config.json\", \"RepoTags\": [\"$1\"], \"Layers\": [\"layer.tar\"]}]" >"$directory/manifest.json"
  tar -c -C "$directory" manifest.json config.json layer.tar | ctr --namespace=k8s.io images import - >/dev/null
  rm -rf "$directory"
}

# start_controller_manager CONTROLLERS
start_controller_manager() {
  start controller-manager kube-controller-manager --kubeconfig="$KUBECONFIG" --controllers="$1" --leader-elect=false \
    --secure-port=0 --root-ca-file="$cluster_ca" --service-account-private-key-file="$scratch/certs/apiserver.key" \
    --flex-volume-plugin-dir="$scratch/plugins"
}

start_kubelet() {
  mkdir "$static_pods"
  echo "nameserver $node_ip" >"$scratch/resolv.conf"
  cat >"$scratch/kubelet.yaml" <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupsPerQOS: false
enforceNodeAllocatable: []
evictionHard: {memory.available: 1Mi}
failSwapOn: false
fileCheckFrequency: 1s
imageGCHighThresholdPercent: 100
localStorageCapacityIsolation: false
makeIPTablesUtilChains: false
nodeStatusUpdateFrequency: 2s
oomScoreAdj: 0
resolvConf: $scratch/resolv.conf
staticPodPath: $static_pods
volumePluginDir: $scratch/plugins
YAML
  start kubelet kubelet --config="$scratch/kubelet.yaml" --kubeconfig="$KUBECONFIG" --node-ip="$node_ip"
}

start_node() {
  confine_mounts
  make_node_network
  start_containerd
  import_image localhost/busybox:1 "$busybox" 0 '["/bin/busybox", "sleep", "86400"]'
  api_host=$node_ip
  start_cluster --endpoint-reconciler-type=lease \
    --service-cluster-ip-range="$service_range" --kubelet-preferred-address-types=InternalIP \
    --enable-admission-plugins=OwnerReferencesPermissionEnforcement
  start_controller_manager '*'
  start scheduler kube-scheduler --kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0
  start_kubelet
  await kubelet kubectl wait node/node --for=condition=Ready --timeout=1s
  start kube-proxy kube-proxy --kubeconfig="$KUBECONFIG" --proxy-mode=nftables --conntrack-max-per-core=0 \
    --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0 --oom-score-adj=0
  await controller-manager kubectl get serviceaccount default
}
