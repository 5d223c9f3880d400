{{/* Every allow list in the config, as one JSON array. */}}
{{- define "mirror.allowedRanges" -}}
{{- $ranges := list -}}
{{- range prepend (get .Values.config "namespace-policies" | default dict | values) .Values.config -}}
{{- $ranges = concat $ranges (get . "allow-cidr" | default list) -}}
{{- end -}}
{{- $ranges | uniq | sortAlpha | toJson -}}
{{- end }}

{{/* A NetworkPolicy peer for a range or a single address. */}}
{{- define "mirror.ipBlock" -}}
{{- $prefix := ternary "" (ternary "/128" "/32" (contains ":" .)) (contains "/" .) -}}
ipBlock: {cidr: {{ print (trim .) $prefix | quote }}}
{{- end }}

{{/* Prints something only for a range or an address that the controller accepts. */}}
{{- define "mirror.isRange" -}}
{{- $parts := trim . | lower | splitList "/" -}}
{{- $address := first $parts -}}
{{- $prefix := rest $parts | join "/" -}}
{{- $octet := "(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])" -}}
{{- $ipv4 := printf "(%s[.]){3}%s$" $octet $octet -}}
{{- $ipv6 := regexReplaceAll (print ":" $ipv4) $address ":0:0" -}}
{{- $groups := "[0-9a-f]{1,4}(:[0-9a-f]{1,4})*" -}}
{{- $count := splitList ":" $ipv6 | compact | len -}}
{{- $isFull := and (eq $count 8) (regexMatch (printf "^%s$" $groups) $ipv6) -}}
{{- $isShort := and (lt $count 8) (regexMatch (printf "^(%s)?::(%s)?$" $groups $groups) $ipv6) -}}
{{- $isIpv4 := regexMatch (print "^" $ipv4) $address -}}
{{- $shortest := ternary 96 0 (and (hasPrefix "::ffff:" $ipv6) (eq $count 3)) -}}
{{- $fits := and (regexMatch "^[0-9]{1,3}$" $prefix) (ge (atoi $prefix) $shortest) (le (atoi $prefix) (ternary 32 128 $isIpv4)) -}}
{{- if and (or $isIpv4 $isFull $isShort) (or (eq (len $parts) 1) $fits) }}yes{{ end -}}
{{- end }}

{{/* Takes key and ranges. */}}
{{- define "mirror.checkRanges" -}}
{{- range .ranges -}}
{{- if not (include "mirror.isRange" .) -}}
{{- fail (printf "%s: %q must be a range such as 10.0.0.0/8 or fd00::/8" $.key .) -}}
{{- end -}}
{{- end -}}
{{- end }}
