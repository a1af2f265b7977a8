package socket

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The types below are those of sock_diag(7).

type socketID struct {
	SourcePort, DestinationPort [2]byte // big-endian
	Source, Destination         [16]byte
	Interface                   uint32
	Cookie                      [2]uint32
}

type request struct {
	Header                          unix.NlMsghdr
	Family, Protocol, Extensions, _ uint8
	States                          uint32
	ID                              socketID
}

type answer struct {
	Family, State, Timer, Retransmits   uint8
	ID                                  socketID
	Expires, Unread, Unsent, UID, Inode uint32
}

const (
	infoAttribute = 2 // INET_DIAG_INFO, which holds a tcp_info
	stateListen   = 10
	anyValue      = ^uint32(0)
)

// BytesRead returns how many bytes the process at theirs has taken out of its connection to ours.
func BytesRead(ours, theirs netip.AddrPort) (int64, error) {
	read, err := ask(theirs, ours)
	if !errors.Is(err, errNoSocket) {
		return read, err
	}
	// A kernel without tcp_diag finds no socket at all, not even our listener.
	if _, err := ask(ours, theirs); errors.Is(err, errNoSocket) {
		return 0, errors.New("sock_diag does not show TCP sockets")
	}
	return 0, ErrClosed
}

var errNoSocket = errors.New("sock_diag finds no such socket")

func ask(source, destination netip.AddrPort) (int64, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return 0, fmt.Errorf("open a sock_diag socket: %w", err)
	}
	defer unix.Close(fd) //nolint:errcheck // nothing is buffered
	question, err := binary.Append(nil, binary.NativeEndian, newRequest(source, destination))
	if err != nil {
		return 0, err
	}
	// The kernel answers before the write returns.
	if _, err := unix.Write(fd, question); err != nil {
		return 0, fmt.Errorf("ask sock_diag: %w", err)
	}
	var reply [1024]byte
	n, err := unix.Read(fd, reply[:])
	if err != nil {
		return 0, fmt.Errorf("read sock_diag's answer: %w", err)
	}
	return parse(reply[:n])
}

func newRequest(source, destination netip.AddrPort) request {
	r := request{Family: unix.AF_INET6, Protocol: unix.IPPROTO_TCP, Extensions: 1 << (infoAttribute - 1), States: anyValue}
	r.Header = unix.NlMsghdr{Len: uint32(binary.Size(r)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST}
	if source.Addr().Unmap().Is4() {
		r.Family = unix.AF_INET
	}
	r.ID.Cookie = [2]uint32{anyValue, anyValue}
	binary.BigEndian.PutUint16(r.ID.SourcePort[:], source.Port())
	binary.BigEndian.PutUint16(r.ID.DestinationPort[:], destination.Port())
	copy(r.ID.Source[:], source.Addr().Unmap().AsSlice())
	copy(r.ID.Destination[:], destination.Addr().Unmap().AsSlice())
	return r
}

func parse(reply []byte) (int64, error) {
	var header unix.NlMsghdr
	n, err := binary.Decode(reply, binary.NativeEndian, &header)
	if err != nil {
		return 0, fmt.Errorf("sock_diag's answer: %w", err)
	}
	reply = reply[n:]
	if header.Type == unix.NLMSG_ERROR && len(reply) >= 4 {
		refusal := unix.Errno(-int32(binary.NativeEndian.Uint32(reply)))
		if errors.Is(refusal, unix.ENOENT) {
			return 0, errNoSocket
		}
		return 0, fmt.Errorf("sock_diag: %w", refusal)
	}
	var socket answer
	n, err = binary.Decode(reply, binary.NativeEndian, &socket)
	if err != nil {
		return 0, fmt.Errorf("sock_diag's answer: %w", err)
	}
	// The kernel keeps a closed socket for a while, and falls back on a listener at the same port.
	if socket.Inode == 0 || socket.State == stateListen {
		return 0, ErrClosed
	}
	const offset = unsafe.Offsetof(unix.TCPInfo{}.Bytes_received)
	info := attribute(reply[n:], infoAttribute)
	if len(info) < int(offset)+8 {
		return 0, errors.New("sock_diag does not count received bytes")
	}
	return int64(binary.NativeEndian.Uint64(info[offset:])) - int64(socket.Unread), nil
}

func attribute(list []byte, kind uint16) []byte {
	for len(list) >= unix.SizeofNlAttr {
		size := int(binary.NativeEndian.Uint16(list))
		if size < unix.SizeofNlAttr || size > len(list) {
			return nil
		}
		if binary.NativeEndian.Uint16(list[2:]) == kind {
			return list[unix.SizeofNlAttr:size]
		}
		padded := (size + unix.NLA_ALIGNTO - 1) &^ (unix.NLA_ALIGNTO - 1)
		list = list[min(padded, len(list)):]
	}
	return nil
}
