# shellcheck shell=bash
# Objects and readings that several tests need.

# apply_example NAMESPACE makes the Service `database`, with the addresses 192.0.2.10 and 192.0.2.11.
apply_example() {
  { kubectl get namespace "$1" >/dev/null 2>&1 || kubectl create namespace "$1"; } &&
    kubectl apply --namespace="$1" --filename="${repository:?}/deploy/example.yaml"
}

# patch_example NAMESPACE PATH VALUE replaces a field of the example's subset with a string.
patch_example() {
  kubectl patch endpoints database --namespace="$1" --type=json \
    --patch="[{\"op\": \"add\", \"path\": \"/subsets/0/$2\", \"value\": \"$3\"}]"
}

mirrors_example() {
  apply_example "$1" && within 30 mirrors "$1" database 192.0.2.10 192.0.2.11
}

# follows_change NAMESPACE ADDRESS replaces the example's second address.
follows_change() {
  patch_example "$1" addresses/1/ip "$2" && within 30 mirrors "$1" database 192.0.2.10 "$2"
}

# lease_holder NAMESPACE NAME
lease_holder() {
  kubectl get lease "$2" --namespace="$1" --output=jsonpath='{.spec.holderIdentity}'
}

# deployment_field NAMESPACE NAME JSONPATH reads from the pod template of a Deployment on the server.
deployment_field() {
  kubectl get deployment "$2" --namespace="$1" --output=jsonpath="{.spec.template.spec.$3}"
}

# service_account_kubeconfig FILE NAMESPACE NAME
service_account_kubeconfig() {
  local token
  token=$(kubectl create token "$3" --namespace="$2") && write_kubeconfig "$1" "$token"
}

# http_status URL [TOKEN]
http_status() {
  local_curl --insecure --output /dev/null --write-out '%{http_code}' ${2:+--header "Authorization: Bearer $2"} "$1"
}
