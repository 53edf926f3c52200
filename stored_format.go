package payonce

import (
	"reflect"
	"slices"
	"strconv"
)

// newestFormat is the highest version of the JSON in a Row's Data that this release reads.
const newestFormat = 3

// format returns the version in which the entry is written: the highest that any of its fields
// needs. So old and new workers can share a journal, and an old one refuses what it would misread.
func (e *storedEntry) format() int {
	format := 1
	if e.Provider == providerHTTP { // Format 1's release does not know when such a key may be sent again.
		format = 2
	}
	entry := reflect.ValueOf(e).Elem()
	for _, field := range fieldsPastFormat1 {
		if isUsed(entry.FieldByIndex(field.index)) {
			format = max(format, field.format)
		}
	}
	return format
}

// isUsed reports whether a field says anything. An empty list does not, and nor does a pointer to false.
func isUsed(field reflect.Value) bool {
	switch field.Kind() {
	case reflect.Slice:
		return field.Len() > 0
	case reflect.Pointer:
		return !field.IsNil() && !field.Elem().IsZero()
	}
	return !field.IsZero()
}

// A storedField is a field of [storedEntry], and the format that it declares.
type storedField struct {
	name   string
	index  []int
	format int // zero if it declares none, which a test forbids
}

var fieldsPastFormat1 = slices.DeleteFunc(storedFields(reflect.TypeFor[storedEntry](), nil), func(f storedField) bool { return f.format == 1 })

// storedFields lists the fields of a struct. One that is a struct, and declares no format, stands for its own fields.
func storedFields(of reflect.Type, index []int) (fields []storedField) {
	for field := range of.Fields() {
		path := slices.Concat(index, field.Index)
		format, _ := strconv.Atoi(field.Tag.Get("format"))
		if format == 0 && field.Type.Kind() == reflect.Struct {
			fields = append(fields, storedFields(field.Type, path)...)
		} else {
			fields = append(fields, storedField{name: field.Name, index: path, format: format})
		}
	}
	return fields
}
