# Process 1 of the node's namespaces: prepares them, then runs its arguments. Being a shell, it reaps
# the orphans that container runtimes leave.
set -eu
dir=$STALEWATCH_NODE_DIR

# Everything below would harm the machine if it were run outside.
[ $$ = 1 ] || { echo "node: not in a PID namespace of its own" >&2; exit 1; }
for kind in net mnt uts ipc cgroup; do
	case " $STALEWATCH_NODE_OUTSIDE " in
	*" $(readlink /proc/self/ns/$kind) "*) echo "node: not in a $kind namespace of its own" >&2; exit 1 ;;
	esac
done
mount --make-rprivate /

for path in /run /var/lib /var/log; do
	mkdir -p "$dir$path"
	mount --bind "$dir$path" $path
done

# Mounted anew, /sys shows our network devices, and each cgroup hierarchy starts at our cgroup.
hierarchies=$(awk '$3 ~ /^cgroup2?$/ && $2 ~ "^/sys/fs/cgroup" { print $2, $3, $4 }' /proc/self/mounts)
mount -t sysfs -o ro sysfs /sys
mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
echo "$hierarchies" | while read -r path type options; do
	mkdir -p "$path"
	mount -t "$type" -o "$options" cgroup "$path"
done
if [ -f /sys/fs/cgroup/cgroup.controllers ]; then
	# In cgroup v2, only a cgroup without processes may hand controllers down.
	mkdir /sys/fs/cgroup/init
	echo 1 >/sys/fs/cgroup/init/cgroup.procs
	for controller in $(cat /sys/fs/cgroup/cgroup.controllers); do
		echo "+$controller" >/sys/fs/cgroup/cgroup.subtree_control
	done
fi

# The kubelet would set these for the whole machine, so it is shown files that already say so.
mount --bind /proc/sys /proc/sys
mount --bind /proc/sys/net /proc/sys/net
mount -o remount,bind,ro /proc/sys
mkdir "$dir/tunables"
for tunable in kernel/panic=10 kernel/panic_on_oops=1 vm/overcommit_memory=1 vm/panic_on_oom=0 \
	kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
	name=${tunable%=*}
	echo "${tunable#*=}" >"$dir/tunables/${name##*/}"
	mount --bind "$dir/tunables/${name##*/}" "/proc/sys/$name"
done
mount --make-rshared /

# There is no default route, so nothing here can reach beyond the node.
busybox hostname node
ip link set lo up
ip link add cni0 type bridge
ip link set cni0 address 02:00:0a:f4:00:01 up
ip address add 10.244.0.1/24 dev cni0
ip route add 10.96.0.0/16 dev cni0
echo 1 >/proc/sys/net/ipv4/ip_forward

"$@"
exit
