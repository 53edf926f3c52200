package payonce

import (
	"reflect"
	"testing"
)

func TestEveryStoredFieldDeclaresItsFormat(t *testing.T) {
	for _, field := range storedFields(reflect.TypeFor[storedEntry](), nil) {
		if field.format < 1 || field.format > newestFormat {
			t.Errorf("%s needs a format tag: the oldest format whose releases are safe with it", field.name)
		}
	}
}

func TestAnEntryTakesTheHighestFormatThatItUses(t *testing.T) {
	for _, test := range []struct {
		entry storedEntry
		want  int
	}{
		{storedEntry{Fee: "1", Closed: true, Tied: new(false), Abandoned: []string{}}, 1},
		{storedEntry{Tied: new(true)}, 2},
		{storedEntry{KeyUse: keyUse{Barred: true}}, 2},
		{storedEntry{Provider: providerHTTP}, 2},
		{storedEntry{Dispute: "revived", Abandoned: []string{"tx"}}, 3},
	} {
		if got := test.entry.format(); got != test.want {
			t.Errorf("got %d, want %d, for %+v", got, test.want, test.entry)
		}
	}
}
