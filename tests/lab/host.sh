# shellcheck shell=bash disable=SC2154
# What the lab needs from the machine, and all that it puts there: a cache folder and its cgroups.

# Debian's Prometheus is built without Kubernetes discovery, and conda-forge's comes without promtool.
debian_packages=(containerd runc containernetworking-plugins iproute2 iptables prometheus busybox-static tini
  victoria-metrics graphite-web python3-django python3-whisper)
debian_programs=(containerd containerd-shim-runc-v2 ctr runc ip promtool busybox tini victoria-metrics django-admin
  whisper-create whisper-update)
conda_packages=(kubernetes-server=1.34 kubernetes-node=1.34 kubernetes-client=1.34 kubernetes-helm etcd coredns
  traefik=3.7 prometheus openssl argocd-cli valkey-server)
conda_programs=(kube-apiserver kube-controller-manager kube-scheduler kubelet kube-proxy kubectl helm etcd coredns
  traefik prometheus openssl argocd valkey-server)
contents="${debian_packages[*]} ${debian_programs[*]} ${conda_packages[*]} ${conda_programs[*]}"

installed() { [[ $(cat "$tools/installed" 2>/dev/null) == "$contents" ]]; }

has() { command -v "$1" >/dev/null; }

obstacles() {
  [[ $(uname -s) == Linux ]] || { echo "it needs Linux, and this is $(uname -s)" && return; }
  has apt-get && has dpkg || echo "it unpacks Debian packages, and apt-get or dpkg is missing"
  installed || has micromamba || echo "it gets Kubernetes from conda-forge, and micromamba is not on PATH"
  has unshare && has nsenter && has findmnt || echo "it needs unshare, nsenter and findmnt, from util-linux"
  ((EUID == 0)) || { echo "it needs root, and this is user $(id -un)" && return; }
  unshare --net --mount --pid --cgroup --fork --mount-proc true 2>/dev/null ||
    echo "it needs to create namespaces, which is not permitted here (an unprivileged container?)"
  if has_only_cgroup_v2; then
    [[ -w $(delegating_cgroup) ]] ||
      echo "it needs a writable cgroup that gives its children the cpu and memory controllers, and is in none"
  else
    [[ -w /sys/fs/cgroup/memory ]] || echo "it needs writable cgroups, and /sys/fs/cgroup/memory is missing or read-only"
  fi
}

check() {
  local found
  found=$(obstacles)
  [[ -z $found ]] || fail "this machine cannot host the lab:"$'\n'"  - ${found//$'\n'/$'\n'  - }"
}

install() (
  mkdir -p "$tools"
  exec 9>"$tools/lock"
  flock 9
  cd "$tools" || exit
  installed || unpack_programs
  [[ -z $other_kubernetes || -e $other_kubernetes/installed ]] || unpack_other_kubernetes
)

unpack_programs() {
  local program
  echo "lab: unpacking its programs into $tools" >&2
  rm -rf installed bin debian conda download
  mkdir -p bin download/{lists,archives}/partial
  unpack_debian
  unpack_conda "$tools/conda" "${conda_packages[@]}"
  for program in "${conda_programs[@]}"; do ln -s "../conda/bin/$program" bin/; done
  rm -rf download
  echo "$contents" >installed
}

unpack_other_kubernetes() {
  echo "lab: unpacking Kubernetes $LAB_KUBERNETES into $other_kubernetes" >&2
  rm -rf "$other_kubernetes" download
  mkdir download
  unpack_conda "$other_kubernetes" kubernetes-{server,node,client}="$LAB_KUBERNETES"
  rm -rf download
  touch "$other_kubernetes/installed"
}

# apt gets lists and a cache of its own, and only downloads: the named packages, and whatever
# they need that the machine lacks.
unpack_debian() {
  local package program apt=(apt-get -qq -o "Dir::State::Lists=$tools/download/lists" -o "Dir::Cache=$tools/download"
    -o Debug::NoLocking=true -o "APT::Sandbox::User=$(id -un)")
  # The machine's own update hooks would act on its caches.
  printf '#clear APT::Update::%s;\n' Pre-Invoke Post-Invoke Post-Invoke-Success >download/apt.conf
  "${apt[@]}" -c download/apt.conf update
  "${apt[@]}" install --download-only --reinstall --no-install-recommends "${debian_packages[@]}" >/dev/null
  for package in download/archives/*.deb; do dpkg -x "$package" debian; done
  for program in "${debian_programs[@]}"; do wrap "$program" "$program"; done
  for program in iptables{,-save,-restore} ip6tables{,-save,-restore}; do wrap "$program" xtables-nft-multi "$program"; done
}

wrap() { # wrap NAME PROGRAM [FIRST ARGUMENT]
  local path libraries
  path=$(PATH=$tools/debian/usr/bin:$tools/debian/usr/sbin:$tools/debian/bin command -v "$2")
  libraries=$tools/debian/usr/lib/$(uname -m)-linux-gnu
  printf '#!/bin/sh\nPYTHONPATH=%q LD_LIBRARY_PATH=%q XTABLES_LIBDIR=%q exec %q %s "$@"\n' \
    "$tools/debian/usr/lib/python3/dist-packages" \
    "$libraries:${libraries/\/debian\/usr\/lib\///debian/lib/}" "$libraries/xtables" "$path" "${3:-}" >"bin/$1"
  chmod +x "bin/$1"
}

unpack_conda() { # unpack_conda FOLDER PACKAGE...
  local file
  # micromamba records environments in the home folder, so it gets another, with the user's settings.
  for file in .condarc .mambarc; do [[ ! -e $HOME/$file ]] || cp "$HOME/$file" download/; done
  HOME=$tools/download MAMBA_ROOT_PREFIX=$tools/download CONDA_PKGS_DIRS=$tools/download/pkgs \
    micromamba create -y -q -p "$1" --override-channels -c conda-forge "${@:2}"
}

has_only_cgroup_v2() { [[ -e /sys/fs/cgroup/cgroup.controllers ]]; }

# In v2 a group with processes cannot give controllers to children, so this is the nearest one above the caller.
delegating_cgroup() {
  local group
  group=/sys/fs/cgroup$(sed -n 's|^0::\(.*[^/]\)/*$|\1|p' /proc/self/cgroup)
  until grep -qsw cpu "$group/cgroup.subtree_control" && grep -qw memory "$group/cgroup.subtree_control"; do
    [[ $group != /sys/fs/cgroup ]] || return 1
    group=${group%/*}
  done
  echo "$group"
}

# Where the lab's cgroups go: below the caller's, so that its limits hold.
cgroup_parents() {
  local controllers path mount
  if has_only_cgroup_v2; then delegating_cgroup && return; fi
  while IFS=: read -r _ controllers path; do
    if [[ $controllers ]]; then
      mount=$(findmnt -fn -t cgroup -O "$controllers" -o TARGET) || continue
    else
      mount=$(findmnt -fn -t cgroup2 -o TARGET) || continue
    fi
    echo "$mount${path%/}"
  done </proc/self/cgroup
}

# One group per hierarchy holds all that the kubelet makes, so that 'lab down' can remove it.
make_cgroups() {
  local parent group file
  for parent in $(cgroup_parents); do
    group=$parent/serin-lab-$$
    mkdir "$group"
    echo "$group" >>"$state/cgroups"
    for file in cpuset.cpus cpuset.mems; do
      [[ ! -e $parent/$file || ! -e $group/$file ]] || cat "$parent/$file" >"$group/$file"
    done
    # By default a group weighs as much as one thread. This one holds a cluster, and k8s.io all its
    # pods, which would otherwise stall for seconds whenever the kubelet starts a few more.
    if [[ -e $group/cpu.shares ]]; then
      mkdir "$group/k8s.io"
      echo 8192 | tee "$group"/{.,k8s.io}/cpu.shares >/dev/null
    elif [[ -e $group/cpu.weight ]]; then
      echo 800 >"$group/cpu.weight"
    fi
  done
}

join_cgroups() {
  local group
  while read -r group; do echo $$ >"$group/cgroup.procs"; done <"$state/cgroups"
}

# In v2, the lab's own processes move down, so that its group can give the pods their controllers.
delegate_cgroup() {
  local group
  group=$(cat "$state/cgroups")
  mkdir "$group"/{lab,k8s.io}
  echo $$ >"$group/lab/cgroup.procs"
  sed 's/[^ ]\+/+&/g' "$group/cgroup.controllers" >"$group/cgroup.subtree_control"
  echo 800 >"$group/k8s.io/cpu.weight"
}

remove_cgroups() {
  local group
  while read -r group; do
    [[ ! -d $group ]] || find "$group" -depth -type d -delete || return
  done <"$state/cgroups"
}
