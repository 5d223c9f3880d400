#!/usr/bin/env bash
# What the chart renders, and that it keeps in step with deploy/base and with the binary.

# shellcheck source=tests/shell/lib/checks.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib/checks.sh"

use_tools helm kubectl promtool
use_binary
chart=$repository/deploy/helm

render() {
  helm template endpointslice-mirror "$chart" --namespace=kube-system "$@"
}

# Kustomize puts both in one order and one style.
matches_base() {
  mkdir -p "$scratch/chart" && render "$@" >"$scratch/chart/all.yaml" &&
    echo 'resources: [all.yaml]' >"$scratch/chart/kustomization.yaml" &&
    kubectl kustomize "$scratch/chart" >"$scratch/chart.yaml" &&
    kubectl kustomize "$repository/deploy/base" | diff -u - "$scratch/chart.yaml"
}

kinds() {
  render "$@" | sed -n 's/^kind: //p' | LC_ALL=C sort -u | paste -sd ' ' -
}

count_lines() {
  render "${@:2}" | awk -v pattern="$1" '$0 ~ pattern { count++ } END { print count + 0 }'
}

config_change_replaces_pods() {
  local before after
  before=$(render --set config.v=1 --show-only=templates/deployment.yaml) &&
    after=$(render --set config.v=2 --show-only=templates/deployment.yaml) && [[ $before != "$after" ]]
}

# Prints the flags that the schema lacks. Those left out here are the chart's to decide, or no options.
flags_not_in_schema() {
  local flags flag
  flags=$("$ENDPOINTSLICE_MIRROR_BIN" --help | sed -En 's/^ {2,6}(-., )?--([a-z][a-z-]*).*/\2/p') &&
    grep -qx topology <<<"$flags" || return 1
  for flag in $flags; do
    case $flag in
      config | context | help | kubeconfig | leader-elect | secure-port | version) ;;
      *) grep -q "^        \"$flag\":" "$chart/values.schema.json" || echo "$flag" ;;
    esac
  done
}

versions_agree() {
  local version
  version=$(crate_version)
  grep -x "appVersion: $version" "$chart/Chart.yaml" &&
    grep "newTag: $version$" "$repository/deploy/base/kustomization.yaml" &&
    grep "image: endpointslice-mirror:$version$" "$repository/deploy/static-pod/pod.yaml"
}

rule_is_valid_and_selects_release() {
  helm template east "$chart" --namespace=team --set prometheusRule.enabled=true \
    --show-only=templates/prometheusrule.yaml | sed '1,/^spec:/d' >"$scratch/rules.yaml" &&
    prints_line 'SUCCESS: 4 rules' promtool check rules "$scratch/rules.yaml" &&
    prints '{job="east-endpointslice-mirror", namespace="team"}' selectors "$scratch/rules.yaml"
}

selectors() {
  grep -o '{job=[^}]*}' "$1" | sort -u
}

check "the chart lints" helm lint --strict "$chart"
check "its defaults are deploy/base, field for field" matches_base
check "that comparison sees a difference" fails_with "+  replicas: 3" matches_base --set replicas=3
check "chart, base and static pod name the crate's version" versions_agree
check "the schema has every flag" prints "" flags_not_in_schema
check "an unknown option is refused" fails_with topolgy render --set config.topolgy=true
check "a value out of range is refused" \
  fails_with mirroring-max-endpoints-per-subset render --set config.mirroring-max-endpoints-per-subset=1001
check "a label's value must be text" fails_with additional-labels render --set config.additional-labels.tier=1
check "Nodes cannot be read by default" prints 0 count_lines '[[]nodes[]]' --set config.zone-cidr[0]=192.0.2.0/24=a
check "Nodes can be read with topology" prints 1 count_lines '[[]nodes[]]' --set config.topology=true
check "one namespace needs nothing cluster-wide" \
  prints "ConfigMap Deployment PodDisruptionBudget Role RoleBinding Service ServiceAccount" \
  kinds --set config.namespace=team,rbac.metrics=false
check "a change of config replaces the pods" config_change_replaces_pods
check "the PrometheusRule is valid and selects its own release" rule_is_valid_and_selects_release
finish
