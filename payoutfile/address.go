package payoutfile

import (
	"bytes"
	"crypto/sha256"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/btcsuite/btcd/btcutil/bech32"
	"github.com/mr-tron/base58"

	"github.com/payonce/payonce/internal/text"
)

// minAddress is the length of the shortest address that is a hash or a key.
const minAddress = 25

// holdsAddress reports whether s has something that looks like an address of any network, with or without a typo.
func holdsAddress(s string) bool {
	for word := range strings.FieldsFuncSeq(s, isNotAlphanumeric) {
		if looksRandom(word) {
			return true
		}
	}
	// The addresses of Hedera, NEAR and TON are not one long word.
	if strings.Contains(s, "0.0.") || strings.Contains(s, ".near") || strings.Contains(s, ".tg") {
		return namedAddress.MatchString(s)
	}
	return len(s) >= tonLength && tonAddress.MatchString(s)
}

const tonLength = 48

var (
	namedAddress = regexp.MustCompile(`\b0\.0\.\d|\w\.(near|tg)\b`)
	tonAddress   = regexp.MustCompile(`\b[EU][\w+/-]{47}`)
)

// looksRandom reports whether a run of letters and digits is more like a key than like a word or a number.
func looksRandom(word string) bool {
	if len(word) < minAddress || isDigits(word) {
		return false
	}
	if strings.ContainsFunc(word, isDigit) {
		return true
	}
	// A few addresses in base58 happen to have no digit. They are longer than words, and lack these letters.
	return len(word) >= 32 && !strings.ContainsAny(word, "lIO")
}

func hasBothCases(s string) bool {
	return strings.ContainsFunc(s, unicode.IsUpper) && strings.ContainsFunc(s, unicode.IsLower)
}

func isNotAlphanumeric(c rune) bool { return c > unicode.MaxASCII || !isLetterOrDigit(c) }

// isAddressLike reports whether a cell holds an address and nothing else.
func isAddressLike(cell string) bool {
	return !strings.ContainsAny(cell, separators+" ") && holdsAddress(cell)
}

var (
	hexAddress = regexp.MustCompile(`^0[xX]([[:xdigit:]]{40}|[[:xdigit:]]{60,64})$`)
	oneWord    = regexp.MustCompile(`^[[:alnum:]][\w.:+/=-]*$`)
)

// isAnyAddress reports whether s can be an address on a network whose format is not known.
func isAnyAddress(s string) bool {
	if strings.HasPrefix(strings.ToLower(s), "0x") {
		return hexAddress.MatchString(s)
	}
	return text.IsName(s) && oneWord.MatchString(s) && holdsAddress(s)
}

// canonicalAddress returns an address in lower case if its letter case does not count.
// Records are derived from the result, so it never changes.
func canonicalAddress(s string) string {
	if !strings.ContainsFunc(s, unicode.IsUpper) {
		return s
	}
	// Only the checksum shows bech32. About one base58 address in a thousand has its
	// form, and would be somebody else's in lower case.
	if hexAddress.MatchString(s) || bech32Prefix(s) != "" {
		return strings.ToLower(s)
	}
	return s
}

// bech32Prefix returns the part of a bech32 address that names its network, or "" if s is not one.
func bech32Prefix(s string) string {
	if !text.IsName(s) {
		return ""
	}
	prefix, _, err := bech32.DecodeNoLimit(strings.ToLower(s))
	if err != nil {
		return ""
	}
	return prefix
}

// checksummed returns a test for the addresses of a network like Bitcoin: those in
// bech32 with prefix, unless that is empty, and those in Base58Check with one of versions.
func checksummed(prefix string, versions ...byte) func(string) bool {
	return func(s string) bool {
		if prefix != "" && bech32Prefix(s) == prefix {
			return true
		}
		version, ok := base58CheckVersion(s)
		return ok && slices.Contains(versions, version)
	}
}

// base58CheckVersion returns the first byte of an address in Base58Check, if its checksum is right.
func base58CheckVersion(s string) (byte, bool) {
	const payloadSize, checksumSize = 21, 4
	if !text.IsName(s) {
		return 0, false
	}
	raw, err := base58.Decode(s)
	if err != nil || len(raw) != payloadSize+checksumSize {
		return 0, false
	}
	once := sha256.Sum256(raw[:payloadSize])
	twice := sha256.Sum256(once[:])
	return raw[0], bytes.Equal(twice[:checksumSize], raw[payloadSize:])
}
