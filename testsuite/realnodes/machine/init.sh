# The first process of a node, in namespaces of its own. When it ends, everything on the node does. It starts in the
# node's folder, which is the node's disk, and restarts the kubelet on SIGUSR1.
set -eu
test $$ = 1
mount --make-rprivate /
hostname {{.Name}}

# What is lost in a reboot, and what is kept.
mount -t proc proc /proc
mount -t tmpfs tmpfs /run
mkdir -p lib log
mount --bind lib /var/lib
mount --bind log /var/log
# The machine's name server is out of reach.
if test -e /etc/resolv.conf; then
	mount --bind /dev/null /etc/resolv.conf
fi

# Cgroups and kernel settings belong to the machine, so they become read-only. Only those of the network are the node's.
mount --bind /proc/sys /proc/sys
mount --bind /proc/sys/net /proc/sys/net
for path in /proc/sys $(awk '$2 == "/sys" || $3 ~ /^cgroup/ {print $2}' /proc/mounts); do
	mount -o remount,bind,ro "$path"
done
# crun refuses a hierarchy that mixes both versions.
if grep -q ' /sys/fs/cgroup/unified ' /proc/mounts; then
	umount /sys/fs/cgroup/unified
fi

# pretend covers a kernel setting with a file. A kubelet insists on these values.
pretend() {
	file=/run/$(basename "$1")
	echo "$2" >"$file"
	mount --bind "$file" "/proc/sys/$1"
}
pretend vm/overcommit_memory 1
pretend vm/panic_on_oom 0
pretend kernel/panic 10
pretend kernel/panic_on_oops 1
pretend kernel/keys/root_maxkeys 1000000
pretend kernel/keys/root_maxbytes 25000000
pretend kernel/random/boot_id "$BOOT_ID"

until ip link show eth0 >/dev/null 2>&1; do sleep 0.1; done
ip link add pods type bridge
ip link set pods address {{.HardwareAddress}}
ip link set eth0 master pods
ip address add {{.Prefix}}.1/16 dev pods
for link in lo eth0 pods; do ip link set $link up; done

containerd --config containerd.toml >>containerd.log 2>&1 &
until test -S /run/containerd/containerd.sock; do
	kill -0 $! || { tail containerd.log; exit 1; }
	sleep 0.1
done

while :; do
	restart=false
	kubelet --config=kubelet.yaml --kubeconfig='{{.Kubeconfig}}' --node-ip={{.Prefix}}.1 --node-labels='{{.Labels}}' \
		>>kubelet.log 2>&1 &
	kubelet=$!
	trap 'restart=true; kill -9 $kubelet' USR1
	wait $kubelet || wait $kubelet || true
	$restart || { tail kubelet.log; exit 1; }
done
