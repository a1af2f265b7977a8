package sim

import (
	"bufio"
	"encoding/binary"
	"io"
)

// The first bytes of the WebSocket frames in use, and the length that announces a longer one.
const (
	textFrame, binaryFrame, closeFrame = 0x81, 0x82, 0x88
	longLength                         = 126
)

// Both say "normal closure". A client's frames carry a mask, which here is zero.
const (
	serverClose = "\x88\x02\x03\xe8"
	clientClose = "\x88\x82\x00\x00\x00\x00\x03\xe8"
)

// socketMessage frames one event of less than 64 KiB, as the API server does.
func socketMessage(e encoding, message []byte) []byte {
	header := []byte{textFrame, longLength}
	if e.contentType() == protobufType {
		header[0] = binaryFrame
	}
	if len(message) < longLength {
		header[1] = byte(len(message))
	} else {
		header = binary.BigEndian.AppendUint16(header, uint16(len(message)))
	}
	return append(header, message...)
}

// readSocketMessage returns io.EOF once the server has closed the WebSocket in good order.
func readSocketMessage(stream *bufio.Reader) ([]byte, error) {
	var header [2]byte
	if _, err := io.ReadFull(stream, header[:]); err != nil {
		return nil, io.ErrUnexpectedEOF
	}
	if header[0] == closeFrame {
		return nil, io.EOF
	}
	length := uint16(header[1])
	if length == longLength {
		if err := binary.Read(stream, binary.BigEndian, &length); err != nil {
			return nil, io.ErrUnexpectedEOF
		}
	}
	message := make([]byte, length)
	if _, err := io.ReadFull(stream, message); err != nil {
		return nil, io.ErrUnexpectedEOF
	}
	return message, nil
}
