package sqlite

import (
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"
)

// A log is a logHeader, and then a frameHeader and a page for each page that was
// written. The layout is part of SQLite's file format.
type (
	logHeader struct {
		_, _, PageSize, _ uint32
		Salt, _           uint64
	}
	frameHeader struct {
		Page        uint32
		PagesInFile uint32 // zero, unless this frame ends a commit
		Salt, _     uint64 // A frame with another salt than the log's is left over from before.
	}
)

// checkSizeInLog refuses a log that was written for a larger file than the one at path.
// If it has only pages beyond that file's end, the two look sound, and yet every save fails.
func checkSizeInLog(path string) error {
	size, err := sizeThatLogExpects(path + "-wal")
	if err != nil {
		return err
	}
	file, err := os.Stat(path) // This comes second, because a running worker makes the file grow.
	if err == nil && file.Size() < size {
		return foreignLogError(path, "the -wal file was written for a larger file")
	}
	return err
}

// sizeThatLogExpects returns the main file's size in bytes according to the log.
// It returns 0 if the log has no commit, or may itself have changed that size.
func sizeThatLogExpects(path string) (size int64, err error) {
	log, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	defer log.Close()

	var header logHeader
	if err := binary.Read(log, binary.BigEndian, &header); err != nil {
		return 0, unlessEOF(err)
	}
	hasFirstPage := false // The first page holds the size, so a commit that changes the size writes it.
	for {
		var frame frameHeader
		if err := binary.Read(log, binary.BigEndian, &frame); err != nil || frame.Salt != header.Salt {
			return size, unlessEOF(err)
		}
		hasFirstPage = hasFirstPage || frame.Page == 1
		if frame.PagesInFile > 0 {
			if hasFirstPage {
				return 0, nil
			}
			size = int64(frame.PagesInFile) * int64(header.PageSize)
		}
		if _, err := log.Seek(int64(header.PageSize), io.SeekCurrent); err != nil {
			return 0, err
		}
	}
}

func unlessEOF(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil
	}
	return err
}
