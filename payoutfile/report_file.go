package payoutfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/text"
)

// SaveReport writes the report of [File.WriteReport] to path, whole or not at all, for its owner alone
// to read. It replaces only an empty file or an earlier report of the same batch, and never the file
// that [ReadFile] read, under any name. The error for any other file is a [payonce.ErrInvalid].
func (f *File) SaveReport(path string, result func(Row) Result) error {
	if err := f.checkReplaceable(path); err != nil {
		return err
	}
	return replaceFile(path, func(w io.Writer) error { return f.WriteReport(w, result) })
}

// CheckReportPath returns an error if [File.SaveReport] could not write to path.
// Call it before paying, so that a wrong path costs nothing.
func (f *File) CheckReportPath(path string) error {
	if err := f.checkReplaceable(path); err != nil {
		return err
	}
	draft, _, err := createDraft(path)
	if err != nil {
		return err
	}
	return errors.Join(draft.Close(), os.Remove(draft.Name()))
}

// replaceFile writes the file at path, whole or not at all.
func replaceFile(path string, write func(io.Writer) error) error {
	draft, target, err := createDraft(path)
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	if err := errors.Join(write(draft), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), target)
}

// createDraft creates a file beside target, which is where path leads.
func createDraft(path string) (draft *os.File, target string, err error) {
	if target, err = filepath.EvalSymlinks(path); errors.Is(err, fs.ErrNotExist) {
		target = path
	} else if err != nil {
		return nil, "", err
	}
	draft, err = os.CreateTemp(filepath.Dir(target), ".report-*")
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, "", fmt.Errorf("--report %s: its folder cannot be written to: %w", text.Quote(path), failure.Err)
	}
	return draft, target, err
}

// checkReplaceable returns an error unless a report may replace what is at path.
func (f *File) checkReplaceable(path string) error {
	if path == "" {
		return cause.Invalidf("--report: give the name of a file")
	}
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case f.isInput(info):
		return cause.Invalidf("--report %s: it is the file that is being paid: give the report another name", text.Quote(path))
	case !info.Mode().IsRegular():
		return cause.Invalidf("--report %s: it is a folder or a device: give the name of a file", text.Quote(path))
	case info.Size() == 0:
		return nil
	}
	_, err := f.Batch.readReport(path)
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
