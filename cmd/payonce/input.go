package main

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/text"
)

var explorerLink = regexp.MustCompile(`\w/tx/(\w+)`)

// referenceIn returns the signature in an explorer's link, or else what was typed.
func referenceIn(typed string) (reference string, linked bool) {
	if m := explorerLink.FindStringSubmatch(typed); m != nil {
		return m[1], true
	}
	return text.Trim(typed), false
}

// oneRecord accepts exactly one argument, which must not be blank.
func oneRecord(_ *cobra.Command, args []string) error {
	if len(args) != 1 || text.Trim(args[0]) == "" {
		return errors.New("name one record, such as payout-8472")
	}
	return nil
}

// lacksValue reports whether a flag's text is blank, or is the next flag.
func lacksValue(typed string) bool { return text.Trim(typed) == "" || strings.HasPrefix(typed, "--") }

// A duration is a flag that takes a length of time. It also accepts days and weeks, and is never negative.
type duration time.Duration

var (
	durationPart = regexp.MustCompile(`([\d.]+) *([a-z]+) *`)
	unitNames    = strings.NewReplacer(
		"weeks", "w", "week", "w", "days", "d", "day", "d", "hours", "h", "hour", "h",
		"minutes", "m", "minute", "m", "mins", "m", "min", "m", "seconds", "s", "second", "s")
	hoursIn = map[string]float64{"d": 24, "w": 7 * 24}
)

func (d *duration) Set(typed string) error {
	parsed, err := time.ParseDuration(durationPart.ReplaceAllStringFunc(text.Trim(typed), func(part string) string {
		m := durationPart.FindStringSubmatch(part)
		count := m[1]
		unit := unitNames.Replace(m[2])
		if n, err := strconv.ParseFloat(count, 64); err == nil && hoursIn[unit] > 0 {
			return strconv.FormatFloat(n*hoursIn[unit], 'f', -1, 64) + "h"
		}
		return count + unit
	}))
	if err != nil || parsed < 0 {
		return errors.New("want a length of time with its unit, such as 90s, 15m, 1h30m, 2d or 1w")
	}
	*d = duration(parsed)
	return nil
}

func (d *duration) String() string {
	if *d == 0 {
		return "0" // The help does not print this as a default.
	}
	return time.Duration(*d).String()
}

func (*duration) Type() string { return "duration" }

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

// A start is a flag that takes a time in the past: a date, or how long ago it was. Zero is the very beginning.
type start time.Time

func (s *start) Set(typed string) error {
	const day = 24 * time.Hour
	now := time.Now()
	var ago duration
	t, isDate := parseDate(typed)
	switch word := strings.ToLower(text.Trim(typed)); {
	case isDate && t.After(now):
		return errors.New("it is in the future: a date without an offset is in UTC, where it is now " + timestamp(now))
	case isDate, word == "all":
	case word == "today":
		t = now.Truncate(day)
	case word == "yesterday":
		t = now.Truncate(day).Add(-day)
	case ago.Set(strings.TrimSuffix(text.Trim(typed), " ago")) == nil && ago > 0:
		t = now.Add(-time.Duration(ago))
	default:
		return errors.New("want a date such as 2027-03-01 or '2027-03-01 14:30', a length of time such as 36h, 2d or 1w, or all")
	}
	*s = start(t)
	return nil
}

func (*start) String() string { return "" }

func (*start) Type() string { return "when" }

// outcomes is a flag that takes names with commas between them, and may be repeated.
type outcomes []payonce.Outcome

func (o *outcomes) Set(typed string) error {
	for name := range strings.SplitSeq(strings.Trim(typed, ", "), ",") {
		var outcome payonce.Outcome
		if err := outcome.UnmarshalText([]byte(text.Trim(name))); err != nil {
			return err
		}
		*o = append(*o, outcome)
	}
	return nil
}

func (*outcomes) String() string { return "" }

func (*outcomes) Type() string { return "names" }
