package ledger

import (
	"bytes"
	"encoding/binary"
)

// Most keys are two DNS names and a slash. With a digit for padding, that makes 40 digits, of which
// three fit in two bytes. Any other key is kept as it is, behind a mark that no three digits give.
const (
	keyDigits = "\x00abcdefghijklmnopqrstuvwxyz0123456789-./"
	keyBase   = 40
	verbatim  = 0xff
)

var digitOf = func() (digits [256]uint16) {
	for digit := range keyBase {
		digits[keyDigits[digit]] = uint16(digit)
	}
	return digits
}()

// packKey fills an empty buffer.
func packKey(packed []byte, key string) []byte {
	for start := 0; start < len(key); start += 3 {
		var three uint16
		for i := start; i < start+3; i++ {
			three *= keyBase
			if i >= len(key) {
				continue
			}
			if digitOf[key[i]] == 0 {
				return append(append(packed[:0], verbatim), key...)
			}
			three += digitOf[key[i]]
		}
		packed = binary.BigEndian.AppendUint16(packed, three)
	}
	return packed
}

func unpackKey(key, packed []byte) []byte {
	if len(packed) > 0 && packed[0] == verbatim {
		return append(key, packed[1:]...)
	}
	for ; len(packed) > 0; packed = packed[2:] {
		three := binary.BigEndian.Uint16(packed)
		key = append(key, keyDigits[three/(keyBase*keyBase)], keyDigits[three/keyBase%keyBase], keyDigits[three%keyBase])
	}
	return bytes.TrimRight(key, "\x00")
}
