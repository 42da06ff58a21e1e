# shellcheck shell=bash disable=SC2154
# What runs inside the lab's namespaces, in its state folder.

start() { "$@" >"log/$1.log" 2>&1 & }

# The same, and again whenever it ends. Its process id is in NAME.pid.
start_again() {
  while :; do
    "$@" >>"log/$1.log" 2>&1 &
    echo $! >"$1.pid"
    wait $! || sleep 1
  done &
}

# Keeps the kubelet's cgroups, mounts, folders and kernel settings off the host.
seal() {
  local target type options setting resolver
  resolver=$(readlink -m /etc/resolv.conf)
  mount --no-mtab -t tmpfs tmpfs /run
  findmnt -rn -t cgroup,cgroup2 -o TARGET,FSTYPE,FS-OPTIONS | while read -r target type options; do
    umount "$target" && mount -t "$type" -o "$options" "$type" "$target"
  done
  mount -t tmpfs tmpfs /var/log
  mkdir /run/{upper,work}
  mount -t overlay -o lowerdir=/var/lib,upperdir=/run/upper,workdir=/run/work overlay /var/lib
  for target in /var/lib/kubelet /var/lib/cni; do
    mkdir -p "$target" && mount -t tmpfs tmpfs "$target"
  done
  for setting in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops \
    kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do
    [[ -e /proc/sys/$setting ]] || continue
    cat "/proc/sys/$setting" >"/run/${setting//\//.}"
    mount --bind "/run/${setting//\//.}" "/proc/sys/$setting"
  done
  if [[ $resolver == /run/* ]]; then command install -D /dev/null "$resolver"; fi
  mount --bind resolv.conf "$resolver"
  mount --make-rshared /
  hostname lab
}

network() {
  # Each pod would add a link-local address to the node, and whenever an address comes or goes,
  # Chromium drops the requests that are still connecting. Loopback keeps its IPv6 address.
  [[ ! -d /proc/sys/net/ipv6 ]] || echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6
  ip link set lo up
  ip link add cni0 type bridge
  # A bridge without an address of its own changes it as pods come and go, which stalls connections.
  ip link set cni0 address 02:00:0a:c8:00:01
  ip addr add "$node_ip/16" dev cni0
  ip link set cni0 up
  ip route add 10.96.0.0/16 dev cni0
}

control_plane() { # control_plane CONTROLLERS
  local token mutating=()
  [[ ${LAB_KUBERNETES:-} || ${LAB_MUTATING_POLICY:-} == off ]] ||
    mutating=(--feature-gates=MutatingAdmissionPolicy=true --runtime-config=admissionregistration.k8s.io/v1beta1=true)
  openssl req -x509 -newkey rsa:2048 -nodes -days 30 -subj /CN=lab-ca -keyout ca.key -out ca.crt 2>/dev/null
  openssl req -x509 -newkey rsa:2048 -nodes -days 30 -subj /CN=lab -keyout tls.key -out tls.crt \
    -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE \
    -addext "subjectAltName=IP:127.0.0.1,IP:$node_ip,IP:10.96.0.1,DNS:kubernetes.default.svc" 2>/dev/null
  token=$(openssl rand -hex 16)
  echo "$token,admin,admin,system:masters" >tokens.csv
  kubectl config set-cluster lab --server="https://$node_ip:6443" --certificate-authority="$state/ca.crt"
  kubectl config set-credentials admin --token="$token"
  kubectl config set-context lab --cluster=lab --user=admin
  kubectl config use-context lab

  mkdir etcd && mount -t tmpfs tmpfs etcd
  start etcd --data-dir etcd/data
  start_again kube-apiserver --etcd-servers=http://127.0.0.1:2379 --advertise-address="$node_ip" \
    --tls-cert-file=tls.crt --tls-private-key-file=tls.key --token-auth-file=tokens.csv \
    --kubelet-preferred-address-types=InternalIP --authorization-mode=RBAC --service-cluster-ip-range=10.96.0.0/16 \
    --enable-admission-plugins=OwnerReferencesPermissionEnforcement "${mutating[@]}" \
    --service-account-issuer=lab --service-account-key-file=tls.crt --service-account-signing-key-file=tls.key \
    --oidc-issuer-url="https://$node_ip:9444" --oidc-client-id=serin --oidc-ca-file=ca.crt --oidc-username-prefix=oidc: \
    --audit-policy-file="$here/audit-policy.yaml" --audit-log-path=log/audit.jsonl --audit-log-maxsize=4000
  await kube-apiserver kubectl get --raw /readyz
  start kube-controller-manager --kubeconfig="$KUBECONFIG" --controllers="$1" --leader-elect=false --secure-port=0 \
    --root-ca-file=ca.crt --service-account-private-key-file=tls.key --kube-api-qps=500 --kube-api-burst=1000 \
    --flex-volume-plugin-dir=/run/volume-plugins
  start kube-scheduler --kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0
}

open_crds() {
  local group kind plural scope versions version
  grep -v '^#' "$here/kinds.txt" | while read -r group kind plural scope versions; do
    cat <<EOF
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: $plural.$group
  annotations: { api-approved.kubernetes.io: "unapproved, a stand-in for tests" }
spec:
  group: $group
  names: { kind: $kind, plural: $plural }
  scope: $scope
  versions:
EOF
    for version in $versions; do
      cat <<EOF
    - name: $version
      served: true
      storage: $([[ $version == "${versions%% *}" ]] && echo true || echo false)
      subresources: { status: {} }
      schema: { openAPIV3Schema: { type: object, x-kubernetes-preserve-unknown-fields: true } }
EOF
    done
  done
}

crds() {
  if [[ ${SERIN_UPSTREAM_CRDS:-} ]]; then
    kubectl create --filename="$SERIN_UPSTREAM_CRDS"/{apisix,contour,gateway-api,gloo,istio,keda,kuma,smi,traefik}.yaml
    touch upstream-crds
  else
    open_crds | kubectl create -f -
  fi
  await "the CRDs" kubectl wait crd --all --for=condition=Established
}

node() {
  local applet
  mkdir -p containerd busybox/{bin,tmp} /run/cni.d
  mount -t tmpfs tmpfs containerd
  cp "$here/cni.conflist" /run/cni.d/
  ln -s "$tools/debian/usr/lib/cni" /run/cni.bin
  start containerd --config "$here/containerd.toml" --root "$state/containerd" --address "$state/containerd.sock"
  await containerd ctr -a "$state/containerd.sock" version
  cp "$(PATH=$tools/debian/usr/bin:$tools/debian/bin command -v busybox)" busybox/bin/
  for applet in $(busybox --list); do [[ $applet == busybox ]] || ln -s busybox "busybox/bin/$applet"; done
  image lab.invalid/busybox:1 busybox

  # The kubelet counts a container that has not started yet as dead. With room for only one, it
  # sometimes discards the one before, and with it the exit code that a test waits for.
  start kubelet --config "$here/kubelet.yaml" --kubeconfig "$KUBECONFIG" --node-ip "$node_ip" \
    --container-runtime-endpoint "unix://$state/containerd.sock" --maximum-dead-containers-per-container=2
  # Masquerading brings replies between pods back through the node, with or without br_netfilter.
  start kube-proxy --kubeconfig "$KUBECONFIG" --masquerade-all --conntrack-max-per-core=0 --oom-score-adj=0 \
    --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0
  printf 'cluster.local {\n bind %s\n kubernetes {\n kubeconfig %s lab\n }\n}\n' "$node_ip" "$KUBECONFIG" >Corefile
  start coredns -conf Corefile
  await kubelet kubectl wait node/lab --for=condition=Ready --timeout=1s
}

edge() {
  start traefik --entrypoints.web.address=:80 --entrypoints.websecure.address=:443 --entrypoints.metrics.address=:9100 \
    --providers.kubernetesgateway --providers.kubernetescrd --providers.providersThrottleDuration=100ms \
    --providers.kubernetesingressnginx --providers.kubernetesingressnginx.watchnamespace=behind-nginx \
    --metrics.prometheus.entrypoint=metrics --global.checknewversion=false --global.sendanonymoususage=false
  cp "$here/prometheus.yaml" .
  start prometheus --config.file=prometheus.yaml --storage.tsdb.path=prometheus
  kubectl apply -f "$here/gateway.yaml"
  await prometheus busybox wget -qO- http://127.0.0.1:9090/-/ready
  await traefik kubectl wait gateway/gateway --for=condition=Programmed --timeout=1s
}

boot() {
  [[ $(cat /proc/1/comm) == tini && $PWD == "$state" ]] || fail "'boot' is internal; use 'lab up'"
  export HOME=$state
  umask 022
  drop_proxies
  seal
  network
  if [[ ${1:-} == --no-pods ]]; then
    control_plane '*,-deployment-controller'
    crds
    # Nothing serves it, but Serin adopts no app whose Gateway is missing.
    kubectl apply -f "$here/gateway.yaml"
  else
    control_plane '*'
    crds
    node
    edge
  fi
  await "the default service account" kubectl get serviceaccount default
  touch ready
  wait
}
