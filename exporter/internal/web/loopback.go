package web

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// The kubelet begins a pod's hosts file with one of these. No right is needed to read it.
const (
	podHostsHeader         = "# Kubernetes-managed hosts file"
	hostNetworkHostsHeader = podHostsHeader + " (host network)"
)

// unmappedUser is how the node's root appears inside a pod with a user namespace of its own.
const unmappedUser = 65534

// Loopback says who can call from a loopback address. The zero value is a machine that is the user's own.
type Loopback struct {
	// Shared is true if processes outside the pod can, as under hostNetwork.
	Shared bool
	// In a pod, root has the kernel's tables of sockets, and a caller's socket must belong to one of users.
	root  fs.FS
	users []int
}

// DetectLoopback looks at the file system under root. user is the one that stalewatch runs as.
func DetectLoopback(root fs.FS, user int) Loopback {
	hosts, _ := fs.ReadFile(root, "etc/hosts") // without the file, we are in no pod that we can tell of
	if !strings.HasPrefix(string(hosts), podHostsHeader) {
		return Loopback{}
	}
	// The container runtime, which is root, makes the connections of kubectl port-forward. A mesh's proxy
	// has a user of its own, by which the mesh tells its traffic from the pod's.
	l := Loopback{Shared: strings.HasPrefix(string(hosts), hostNetworkHostsHeader), root: root, users: []int{0, user}}
	mapping, _ := fs.ReadFile(root, "proc/self/uid_map") // a kernel without it has no user namespaces
	if fields := strings.Fields(string(mapping)); len(fields) >= 2 && fields[1] != "0" {
		l.users = append(l.users, unmappedUser)
	}
	return l
}

// isOwn reports whether the caller is in this pod, or has been let in by kubectl port-forward.
func (l Loopback) isOwn(r *http.Request) bool {
	if l.Shared || !fromLoopback(r) {
		return false
	}
	if l.root == nil {
		return true
	}
	peer, local := endsOf(r)
	owner, found := socketOwner(l.root, peer, local)
	return found && slices.Contains(l.users, owner)
}

// relayHeaders begin the names of headers that proxies add.
var relayHeaders = []string{"Forwarded", "Via", "X-Forwarded-", "X-Real-Ip", "X-Envoy-", "L5d-"}

// fromLoopback is false also where loopback only relays a remote caller: for a proxy that shows itself,
// and for a web page that has pointed its own DNS name at a forwarded port.
func fromLoopback(r *http.Request) bool {
	// Meshes hand remote callers on from other loopback addresses, such as 127.0.0.6, and to the pod's address.
	peer, local := endsOf(r)
	if peer.Addr() != netip.AddrFrom4([4]byte{127, 0, 0, 1}) && peer.Addr() != netip.IPv6Loopback() {
		return false
	}
	if local.IsValid() && !local.Addr().IsLoopback() {
		return false
	}
	for header := range r.Header {
		if slices.ContainsFunc(relayHeaders, func(prefix string) bool { return strings.HasPrefix(header, prefix) }) {
			return false
		}
	}
	host := (&url.URL{Host: r.Host}).Hostname()
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || (err == nil && (ip.IsLoopback() || ip.IsUnspecified()))
}

// endsOf returns the caller's address and ours. One that is not known is not valid.
func endsOf(r *http.Request) (peer, local netip.AddrPort) {
	unmapped := func(a netip.AddrPort) netip.AddrPort { return netip.AddrPortFrom(a.Addr().Unmap(), a.Port()) }
	peer, _ = netip.ParseAddrPort(r.RemoteAddr)
	if address, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr); ok {
		local = address.AddrPort()
	}
	return unmapped(peer), unmapped(local)
}

// socketOwner finds the user of the socket that is connected from one address to another.
func socketOwner(root fs.FS, from, to netip.AddrPort) (user int, found bool) {
	if from.Addr().Is4() {
		if user, found = ownerIn(root, "proc/net/tcp", from, to); found {
			return user, true
		}
	}
	// An IPv6 socket can hold an IPv4 connection too.
	mapped := func(a netip.AddrPort) netip.AddrPort {
		return netip.AddrPortFrom(netip.AddrFrom16(a.Addr().As16()), a.Port())
	}
	return ownerIn(root, "proc/net/tcp6", mapped(from), mapped(to))
}

func ownerIn(root fs.FS, table string, from, to netip.AddrPort) (user int, found bool) {
	// The columns of the table, and the state of an open connection. The kernel gives a closed one to root.
	const localColumn, remoteColumn, stateColumn, userColumn = 1, 2, 3, 7
	const established = "01"
	file, err := root.Open(table)
	if err != nil {
		return 0, false
	}
	defer func() { _ = file.Close() }()
	local, remote := kernelSpelling(from), kernelSpelling(to)
	for lines := bufio.NewScanner(file); lines.Scan(); {
		fields := strings.Fields(lines.Text())
		if len(fields) > userColumn && fields[localColumn] == local && fields[remoteColumn] == remote && fields[stateColumn] == established {
			user, err = strconv.Atoi(fields[userColumn])
			return user, err == nil
		}
	}
	return 0, false
}

// kernelSpelling writes each four bytes of the address as a number in the machine's own byte order.
func kernelSpelling(address netip.AddrPort) string {
	var text strings.Builder
	for word := range slices.Chunk(address.Addr().AsSlice(), 4) {
		fmt.Fprintf(&text, "%08X", binary.NativeEndian.Uint32(word))
	}
	return fmt.Sprintf("%s:%04X", text.String(), address.Port())
}
