package main

import (
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/payonce/payonce/internal/text"
)

const day = 24 * time.Hour

// A period runs from since to just before until. A zero time leaves that side open.
type period struct{ since, until time.Time }

func (p *period) addFlags(cmd *cobra.Command) {
	cmd.Flags().Var((*start)(&p.since), "since", "the start: a date in UTC such as 2027-03-01 or '2027-03-01 14:30', a length of time such as 2d, or all")
	cmd.Flags().Var((*end)(&p.until), "until", "the end, written as --since is. A date with no time includes that day")
}

func (p period) check() error {
	if !p.until.IsZero() && !p.until.After(p.since) {
		return errors.New("--until must be later than --since")
	}
	return nil
}

func (p period) has(t time.Time) bool {
	return !t.Before(p.since) && (p.until.IsZero() || t.Before(p.until))
}

// dateLayouts leave out forms such as 03/01/2027, which people read in two ways.
var dateLayouts = func() (layouts []string) {
	for _, date := range []string{"2006-1-2", "2006/1/2", "2 Jan 2006", "2 January 2006", "Jan 2 2006", "January 2 2006"} {
		layouts = append(layouts, date, date+" UTC")
		for _, clock := range []string{"T15:04", "T15:04:05", " 15:04", " 15:04:05"} {
			for _, zone := range []string{"", "Z07:00", "Z0700", "Z07", " Z07:00", " Z0700", " UTC", " -0700 UTC"} {
				layouts = append(layouts, date+clock+zone)
			}
		}
	}
	return layouts
}()

// parseDate reads a date, with or without a time of day. One that has no offset is in UTC, as all output is.
func parseDate(typed string) (time.Time, bool) {
	typed = strings.ToUpper(strings.ReplaceAll(text.Trim(typed), ", ", " "))
	for _, layout := range dateLayouts {
		if t, err := time.Parse(layout, typed); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

// parseWhen reads a date, or how long ago it was. isDay says that it names a whole day, of which t is the start.
func parseWhen(typed string) (t time.Time, isDay bool, err error) {
	if t, ok := parseDate(typed); ok {
		return t, !strings.Contains(typed, ":"), nil
	}
	today := time.Now().Truncate(day)
	switch strings.ToLower(text.Trim(typed)) {
	case "today":
		return today, true, nil
	case "yesterday":
		return today.Add(-day), true, nil
	}
	var ago duration
	if ago.Set(strings.TrimSuffix(text.Trim(typed), " ago")) != nil || ago == 0 {
		return t, false, errors.New("want a date such as 2027-03-01 or '2027-03-01 14:30', or a length of time such as 36h, 2d or 1w")
	}
	return time.Now().Add(-time.Duration(ago)), false, nil
}

// A start is a flag that takes a time in the past. Zero is the very beginning.
type start time.Time

func (s *start) Set(typed string) error {
	if strings.EqualFold(text.Trim(typed), "all") {
		*s = start{}
		return nil
	}
	t, _, err := parseWhen(typed)
	if now := time.Now(); t.After(now) {
		return errors.New("it is in the future: a date without an offset is in UTC, where it is now " + timestamp(now))
	}
	*s = start(t)
	return err
}

func (*start) String() string { return "" }

func (*start) Type() string { return "when" }

// An end is a flag that takes the first moment after a period, or else the period's last day.
type end time.Time

func (e *end) Set(typed string) error {
	t, isDay, err := parseWhen(typed)
	if isDay {
		t = t.Add(day)
	}
	*e = end(t)
	return err
}

func (*end) String() string { return "" }

func (*end) Type() string { return "when" }
