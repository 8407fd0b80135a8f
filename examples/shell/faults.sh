#!/usr/bin/env bash
# Faults from a shell, as a test in any language would add them. Needs kubejam and kubectl on PATH.
set -euo pipefail
cd "$(dirname "$0")"

work=$(mktemp -d)
export KUBECONFIG=$work/kubeconfig KUBECACHEDIR=$work/cache
kubejam serve --kubeconfig "$KUBECONFIG" --port 0 &
server=$!
trap 'kill $server; wait; rm -rf "$work"' EXIT
until [ -s "$KUBECONFIG" ]; do kill -0 $server; sleep 0.1; done

echo "== Two 429s with Retry-After: kubectl waits, and tries again"
kubejam fault add throttled.yaml
kubectl get configmaps
kubejam fault list
kubectl get --raw '/kubejam/v1/journal?verb=list&resource=configmaps' | grep -o '"status":[0-9]*'

echo "== A lost reply, added over the control route: the create fails, yet the object exists"
echo '{"fault": "lost_reply", "match": {"resource": "secrets"}, "times": 1}' |
  kubectl create --raw /kubejam/v1/faults -f - >/dev/null
kubectl create secret generic once || true
kubectl get secret once -o name

kubejam fault clear
