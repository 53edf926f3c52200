package payoutfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/text"
)

// SaveReport writes the report of [File.WriteReport] to path, whole or not at all, for its owner
// alone to read. It replaces only an empty file or an earlier report, and never the file that
// [ReadFile] read, under any name. The error for any other file is a [payonce.ErrInvalid].
func (f *File) SaveReport(path string, result func(Row) Result) error {
	draft, target, err := f.createDraft(path)
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	if err := errors.Join(f.WriteReport(draft, result), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), target)
}

// CheckReportPath returns an error if [File.SaveReport] could not write to path.
// Call it before paying, so that a wrong path costs nothing.
func (f *File) CheckReportPath(path string) error {
	draft, _, err := f.createDraft(path)
	if err != nil {
		return err
	}
	return errors.Join(draft.Close(), os.Remove(draft.Name()))
}

// createDraft creates a file beside target, which is where path leads.
func (f *File) createDraft(path string) (draft *os.File, target string, err error) {
	if path == "" {
		return nil, "", cause.Invalidf("--report: give the name of a file")
	}
	target = path
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return nil, "", err
	default:
		if err := f.checkReplaceable(path, info); err != nil {
			return nil, "", err
		}
		if target, err = filepath.EvalSymlinks(path); err != nil {
			return nil, "", err
		}
	}
	draft, err = os.CreateTemp(filepath.Dir(target), ".report-*")
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, "", fmt.Errorf("--report %s: its folder cannot be written to: %w", text.Quote(path), failure.Err)
	}
	return draft, target, err
}

// checkReplaceable returns an error unless a report may replace the file at path.
func (f *File) checkReplaceable(path string, info os.FileInfo) error {
	if f.isInput(info) {
		return cause.Invalidf("--report %s: it is the file that is being paid: give the report another name", text.Quote(path))
	}
	if !info.Mode().IsRegular() {
		return cause.Invalidf("--report %s: it is a folder or a device: give the name of a file", text.Quote(path))
	}
	if info.Size() == 0 {
		return nil
	}
	isReport, err := beginsLikeReport(path)
	if err == nil && !isReport {
		return cause.Invalidf("--report %s: that file exists and is not a report: give the report another name", text.Quote(path))
	}
	return err
}

func (f *File) isInput(info os.FileInfo) bool {
	if f.path == "" {
		return false
	}
	// The path is looked up now, because a spreadsheet saves by replacing the file.
	input, err := os.Stat(f.path)
	return err == nil && os.SameFile(info, input)
}

// beginsLikeReport reports whether the start of a file names a report's columns.
func beginsLikeReport(path string) (bool, error) {
	in, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer in.Close()
	const enough = 64 << 10
	start, err := io.ReadAll(io.LimitReader(in, enough))
	if err != nil {
		return false, err
	}
	firstLine, _, _ := strings.Cut(string(start), "\n")
	names := strings.Join(words(firstLine), " ")
	return strings.Contains(names, strings.Join(words(strings.Join(resultNames, " ")), " ")), nil
}
