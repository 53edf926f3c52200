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
