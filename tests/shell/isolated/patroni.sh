#!/usr/bin/env bash
# The Patroni recipe with three real nodes, through a switchover, deleted slices and a killed leader.
# The times that it prints are for reading: the checks wait on conditions.

# shellcheck source=tests/shell/lib/recipes.sh
source "$(dirname "${BASH_SOURCE[0]}")/../lib/recipes.sh"

start_patroni() {
  local ip=${backend_ip[$1]} home=/var/run/patroni-$1
  install -d -o postgres "$home"
  cat >"$home/patroni.yaml" <<YAML
scope: test
name: $1
restapi: {listen: "$ip:8008", connect_address: "$ip:8008"}
etcd3: {host: "127.0.0.1:2379"}
bootstrap:
  dcs: {ttl: 60, loop_wait: 2, retry_timeout: 20}
  initdb: [no-sync]
  pg_hba: [host all all 192.0.2.0/24 trust, host replication all 192.0.2.0/24 trust]
postgresql:
  listen: "$ip:5432"
  connect_address: "$ip:5432"
  data_dir: $home/data
  bin_dir: $(pg_config --bindir)
  pgpass: $home/pgpass
  authentication: {superuser: {username: postgres}, replication: {username: replicator, password: unused}}
  parameters: {unix_socket_directories: $home, fsync: "off"}
YAML
  start "patroni-$1" env --chdir="$home" ip netns exec backends \
    setpriv --reuid=postgres --regid=postgres --init-groups patroni "$home/patroni.yaml"
  await "patroni-$1" local_curl --fail "http://$ip:8008/health"
}

# ask CLUSTER_IP prints the node that answers, and whether it is a replica.
ask() {
  PGCONNECT_TIMEOUT=2 PGSSLMODE=disable psql --no-psqlrc --host="$1" --username=postgres --tuples-only --no-align \
    --command='select host(inet_server_addr()), pg_is_in_recovery()'
}

answering_nodes() {
  local count
  for ((count = 0; count < 24; count++)); do
    ask "$1" || return 1
  done | sort -u | paste -sd ' ' -
}

# has_roles PRIMARY REPLICA REPLICA
has_roles() {
  within 60 prints "${backend_ip[$1]}|f" answering_nodes "$primary_ip" &&
    within 60 prints "${backend_ip[$2]}|t ${backend_ip[$3]}|t" answering_nodes "$replicas_ip"
}

send_queries() {
  trap - EXIT TERM
  while true; do
    ask "$primary_ip" 2>/dev/null || echo failed
  done
}

# switch_over FROM TO
switch_over() {
  within 60 local_curl --fail --max-time 50 "http://${backend_ip[$1]}:8008/switchover" \
    --data "{\"leader\": \"$1\", \"candidate\": \"$2\"}"
}

leads() {
  grep -q 'leading' "$scratch/logs/$1"
}

only_primaries_answered() {
  stop queries || true
  grep -q '|f$' "$scratch/logs/queries" && ! grep '|t$' "$scratch/logs/queries"
}

start_node
start patroni-etcd ip netns exec backends etcd --data-dir="$scratch/patroni-etcd" --unsafe-no-fsync
for node in a b c; do
  start_patroni "$node"
done
start_replica first
await first leads first
start_replica second
apply_recipe primary
primary_ip=$service_ip
replicas_ip=$(cluster_ip replicas)
start queries send_queries
check "the Services lead to the primary and to the replicas" has_roles a b c
check "check finds nothing" "$ENDPOINTSLICE_MIRROR_BIN" check
check "and there is no Warning" prints "" kubectl get events --field-selector=type=Warning,involvedObject.kind=Service --output=name

echo "# A switchover"
switch_over a b
timed "queries reached the new primary" prints "${backend_ip[b]}|f" ask "$primary_ip"
check "the roles follow" has_roles b a c
echo "        $(grep -c '|t$' "$scratch/logs/queries") of $(wc -l <"$scratch/logs/queries") queries reached a replica"
stop queries || true

echo "# A killed leader, and a switchover before the next one leads"
stop first KILL || true
switch_over b c
timed "the standby led" leads second
timed "and queries reached the new primary" prints "${backend_ip[c]}|f" ask "$primary_ip"
check "the roles follow" has_roles c a b

echo "# Deleted slices, under the new leader"
start queries send_queries
for round in 1 2 3 4 5; do
  kubectl delete endpointslices --selector=kubernetes.io/service-name=primary >/dev/null
  check "they come back right, $round of 5" within 30 prints "${backend_ip[c]}|f" answering_nodes "$primary_ip"
done
check "no query reached a replica" only_primaries_answered
finish second patroni-a patroni-b patroni-c kube-proxy
