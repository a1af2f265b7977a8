package proxy

import (
	"bytes"
	"net"
	"sync"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// The relay lowers these in the settings that it passes on, which bounds its buffers.
const (
	maxFrameSize    = 32 << 10
	headerTableSize = 4096
)

const (
	// leastFrameSize is what every peer must take.
	leastFrameSize = 16 << 10
	// maxHeaderBytes is more than the API server takes, so that refusing is left to it.
	maxHeaderBytes = 2 << 20
)

// peer is one side of an HTTP/2 relay. One goroutine reads its frames, and writers take its lock.
type peer struct {
	conn net.Conn

	sync.Mutex
	*http2.Framer
	encoder *hpack.Encoder
	encoded bytes.Buffer
}

func newPeer(conn net.Conn) *peer {
	p := &peer{conn: conn, Framer: http2.NewFramer(conn, conn)}
	p.encoder = hpack.NewEncoder(&p.encoded)
	p.ReadMetaHeaders = hpack.NewDecoder(headerTableSize, nil)
	p.MaxHeaderListSize = maxHeaderBytes
	p.SetMaxReadFrameSize(maxFrameSize)
	p.SetReuseFrames()
	return p
}

// writeData keeps the padding, which counts against the windows.
func (p *peer) writeData(f *http2.DataFrame) error {
	var padding []byte
	if f.Flags.Has(http2.FlagDataPadded) {
		padding = make([]byte, int(f.Length)-len(f.Data())-1)
	}
	return p.WriteDataPadded(f.StreamID, f.StreamEnded(), f.Data(), padding)
}

func (p *peer) writeHeaders(f *http2.MetaHeadersFrame) error {
	defer func() { p.encoded = bytes.Buffer{} }()
	for _, field := range f.Fields {
		if err := p.encoder.WriteField(field); err != nil {
			return err
		}
	}
	const prioritySize = 5
	fragment := p.encoded.Next(leastFrameSize - prioritySize)
	err := p.WriteHeaders(http2.HeadersFrameParam{
		StreamID: f.StreamID, BlockFragment: fragment, EndStream: f.StreamEnded(), EndHeaders: p.encoded.Len() == 0, Priority: f.Priority,
	})
	for err == nil && p.encoded.Len() > 0 {
		fragment = p.encoded.Next(leastFrameSize)
		err = p.WriteContinuation(f.StreamID, p.encoded.Len() == 0, fragment)
	}
	return err
}

func (p *peer) writeSettings(f *http2.SettingsFrame) error {
	if f.IsAck() {
		return p.WriteSettingsAck()
	}
	settings := make([]http2.Setting, f.NumSettings())
	for i := range settings {
		settings[i] = f.Setting(i)
		switch settings[i].ID {
		case http2.SettingMaxFrameSize:
			settings[i].Val = min(settings[i].Val, maxFrameSize)
		case http2.SettingHeaderTableSize:
			settings[i].Val = min(settings[i].Val, headerTableSize)
		}
	}
	return p.WriteSettings(settings...)
}

// forward writes a frame that the other side sent. Headers are encoded anew, because each
// connection has a compression table of its own.
func (p *peer) forward(frame http2.Frame) error {
	switch f := frame.(type) {
	case *http2.DataFrame:
		return p.writeData(f)
	case *http2.MetaHeadersFrame:
		return p.writeHeaders(f)
	case *http2.SettingsFrame:
		return p.writeSettings(f)
	case *http2.WindowUpdateFrame:
		return p.WriteWindowUpdate(f.StreamID, f.Increment)
	case *http2.PingFrame:
		return p.WritePing(f.IsAck(), f.Data)
	case *http2.RSTStreamFrame:
		return p.WriteRSTStream(f.StreamID, f.ErrCode)
	case *http2.GoAwayFrame:
		return p.WriteGoAway(f.LastStreamID, f.ErrCode, f.DebugData())
	case *http2.PushPromiseFrame:
		return http2.ConnectionError(http2.ErrCodeProtocol) // no API server pushes
	default:
		return nil // priorities and extensions, which a peer is free to ignore
	}
}

// send does some writing under the lock. It leaves a failure to the goroutine that reads from the
// peer, which first has to pass on what the peer sent before it went.
func (p *peer) send(write func() error) {
	p.Lock()
	defer p.Unlock()
	_ = write()
}

// obey takes in the settings that this peer sent.
func (p *peer) obey(f *http2.SettingsFrame) {
	if size, ok := f.Value(http2.SettingHeaderTableSize); ok {
		p.Lock()
		defer p.Unlock()
		p.encoder.SetMaxDynamicTableSize(size)
	}
}
