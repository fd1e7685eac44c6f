package spool

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
)

// A record is its payload's length, a CRC-32 of that length and the payload,
// and the payload. Both numbers are 32 bits, little-endian.
const headerSize = 8

// ErrDamaged means that a record is all there but wrong. While its writer
// lives that can be a stale view of a network file, so it is final only afterwards.
var ErrDamaged = errors.New("damaged record")

func checksum(length, payload []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE(length), crc32.IEEETable, payload)
}

// seal fills in the header of a record whose payload follows it.
func seal(record []byte) {
	binary.LittleEndian.PutUint32(record, uint32(len(record)-headerSize))
	binary.LittleEndian.PutUint32(record[4:], checksum(record[:4], record[headerSize:]))
}

func appendJSON[T any](records []byte, value T) ([]byte, error) {
	payload, err := json.Marshal(value)
	if err != nil {
		return nil, fmt.Errorf("encoding a record: %w", err)
	}
	start := len(records)
	records = append(append(records, make([]byte, headerSize)...), payload...)
	seal(records[start:])
	return records, nil
}

// appender is the one writer of a file of records.
type appender struct {
	file *os.File
	size int64
}

// write adds whole records or, failing that, nothing.
func (a *appender) write(records []byte) error {
	if _, err := a.file.WriteAt(records, a.size); err != nil {
		return errors.Join(err, a.file.Truncate(a.size))
	}
	a.size += int64(len(records))
	return nil
}

// Sync puts what was written on disk. It may be called while another goroutine writes.
func (a *appender) Sync() error { return a.file.Sync() }

// Close closes the file without syncing it.
func (a *appender) Close() error { return a.file.Close() }

// errStop ends a scan early.
var errStop = errors.New("stop")

// scan calls each for the records that lie between two positions, with the
// position after each. The payload is valid only during the call. A missing
// file is empty, and a record that is cut short has not been written yet.
// The file is opened anew, which is what makes NFS show another host's writes.
func scan(path string, from, to int64, largest int, each func(payload []byte, next int64) error) error {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close() //nolint:errcheck // only read
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if to = min(to, info.Size()); from >= to {
		return nil
	}
	in := bufio.NewReaderSize(io.NewSectionReader(file, from, to-from), int(min(to-from, 64<<10)))
	if err = scanRecords(in, from, to, largest, each); errors.Is(err, errStop) {
		return nil
	} else if errors.Is(err, ErrDamaged) {
		return fmt.Errorf("%s: %w", path, err)
	}
	return err
}

func scanRecords(in io.Reader, at, to int64, largest int, each func([]byte, int64) error) error {
	var header [headerSize]byte
	var payload []byte
	for at+headerSize <= to {
		if _, err := io.ReadFull(in, header[:]); err != nil {
			return unlessShort(err)
		}
		length := int64(binary.LittleEndian.Uint32(header[:]))
		if length > int64(largest) {
			return fmt.Errorf("%w at byte %d", ErrDamaged, at)
		}
		if at+headerSize+length > to {
			return nil
		}
		if int64(cap(payload)) < length {
			payload = make([]byte, length)
		}
		payload = payload[:length]
		if _, err := io.ReadFull(in, payload); err != nil {
			return unlessShort(err)
		}
		if checksum(header[:4], payload) != binary.LittleEndian.Uint32(header[4:]) {
			return fmt.Errorf("%w at byte %d", ErrDamaged, at)
		}
		at += headerSize + length
		if err := each(payload, at); err != nil {
			return err
		}
	}
	return nil
}

// unlessShort drops the error of a file that shrank, as it does when a failed write is undone.
func unlessShort(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil
	}
	return err
}
