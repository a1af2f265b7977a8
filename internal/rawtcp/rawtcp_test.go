package rawtcp

import (
	"errors"
	"net"
	"syscall"
	"testing"

	"golang.org/x/net/nettest"
)

func pair() (a, b net.Conn, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, nil, err
	}
	defer listener.Close()
	if a, err = net.Dial("tcp", listener.Addr().String()); err != nil {
		return nil, nil, err
	}
	b, err = listener.Accept()
	return a, b, err
}

func TestItKeepsTheContractOfAConnection(t *testing.T) {
	nettest.TestConn(t, func() (net.Conn, net.Conn, func(), error) {
		a, b, err := pair()
		stop := func() {
			a.Close()
			b.Close()
		}
		return Wrap(a), Wrap(b), stop, err
	})
}

func TestAResetIsToldFromAnEnd(t *testing.T) {
	a, b, err := pair()
	if err != nil {
		t.Fatal(err)
	}
	defer a.Close()
	if err := errors.Join(b.(*net.TCPConn).SetLinger(0), b.Close()); err != nil {
		t.Fatal(err)
	}
	if _, err := Wrap(a).Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("the error is %v", err)
	}
}
