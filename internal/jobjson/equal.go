package jobjson

import (
	"bytes"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"sync"
)

var selfMarshalling sync.Map // of reflect.Type to bool

// marshalsItself reports whether t has its own way to JSON and back, and so answers for what it keeps.
func marshalsItself(t reflect.Type) bool {
	if known, ok := selfMarshalling.Load(t); ok {
		return known.(bool)
	}
	p := reflect.PointerTo(t)
	does := p.Implements(reflect.TypeFor[json.Marshaler]()) && p.Implements(reflect.TypeFor[json.Unmarshaler]()) ||
		p.Implements(reflect.TypeFor[encoding.TextMarshaler]()) && p.Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
	// A struct that embeds a time.Time has that one's methods, which leave out its other fields.
	for i := 0; does && t.Kind() == reflect.Struct && t.NumField() > 1 && i < t.NumField(); i++ {
		if f := t.Field(i); f.Anonymous && marshalsItself(pointee(f.Type)) {
			does = false
		}
	}
	selfMarshalling.Store(t, does)
	return does
}

func pointee(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// isLeftOut reports whether a field says that it is not to be stored.
func isLeftOut(f reflect.StructField) bool { return f.Name == "_" || f.Tag.Get("json") == "-" }

// checkType returns the first part of t that JSON cannot keep, and why; or no fault.
func checkType(t reflect.Type, seen map[reflect.Type]bool) (path, fault string) {
	if seen[t] || marshalsItself(t) {
		return "", ""
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Interface, reflect.Chan, reflect.Func, reflect.Complex64, reflect.Complex128, reflect.UnsafePointer:
		return "", "is of kind " + t.Kind().String()
	case reflect.Map:
		if k := t.Key(); k.Kind() != reflect.String && !reflect.Zero(k).CanInt() && !reflect.Zero(k).CanUint() && !marshalsItself(k) {
			return "", "has keys that are not text or integers"
		}
		fallthrough
	case reflect.Slice, reflect.Array:
		path, fault = checkType(t.Elem(), seen)
		return "[]" + path, fault
	case reflect.Pointer:
		return checkType(t.Elem(), seen)
	case reflect.Struct:
		return checkFields(t, seen, map[string]bool{})
	}
	return "", ""
}

// checkFields is checkType for a struct. names are those that its JSON object has so far.
func checkFields(t reflect.Type, seen map[reflect.Type]bool, names map[string]bool) (path, fault string) {
	for i := range t.NumField() {
		f := t.Field(i)
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		inner := pointee(f.Type)
		inlined := f.Anonymous && name == "" && inner.Kind() == reflect.Struct
		if name == "" {
			name = f.Name
		}
		switch {
		case isLeftOut(f):
		case !f.IsExported() && (!inlined || inner != f.Type):
			fault = "is not exported"
		case names[name]:
			fault = fmt.Sprintf("is the second field that JSON calls %q", name)
		case inlined && !marshalsItself(inner):
			names[name] = true
			path, fault = checkFields(inner, seen, names)
		case inlined:
			path, fault = "", checkEmbeddedMarshaler(t)
		default:
			names[name] = true
			path, fault = checkType(f.Type, seen)
		}
		if fault != "" {
			return "." + f.Name + path, fault
		}
	}
	return "", ""
}

// checkEmbeddedMarshaler tells a struct that has methods of its own from one that has only those of a field.
func checkEmbeddedMarshaler(t reflect.Type) (fault string) {
	fault = "is embedded, and its methods would leave the other fields out"
	defer func() { _ = recover() }() // a promoted method of a nil pointer
	if data, err := json.Marshal(reflect.New(t).Interface()); err == nil && bytes.HasPrefix(data, []byte("{")) {
		return ""
	}
	return fault
}

// compare reports whether a value has come back the same, and if not, where it differs.
// A slice or map that is empty is the same as one that is nil.
func compare(a, b reflect.Value) (path string, same bool) {
	if a.Type().PkgPath() != "" && marshalsItself(a.Type()) {
		return "", true
	}
	switch a.Kind() {
	case reflect.Pointer:
		if a.IsNil() || b.IsNil() {
			return "", a.IsNil() == b.IsNil()
		}
		return compare(a.Elem(), b.Elem())
	case reflect.Struct:
		for i := range a.NumField() {
			if path, same := compare(a.Field(i), b.Field(i)); !same && !isLeftOut(a.Type().Field(i)) {
				return "." + a.Type().Field(i).Name + path, false
			}
		}
		return "", true
	case reflect.Slice, reflect.Array:
		return compareElements(a, b)
	case reflect.Map:
		return compareEntries(a, b)
	case reflect.Interface, reflect.Func:
		return "", a.IsNil() && b.IsNil()
	}
	return "", a.Equal(b)
}

func compareElements(a, b reflect.Value) (path string, same bool) {
	if a.Len() != b.Len() || a.Type().Elem().Kind() == reflect.Uint8 { // bytes go as base64, which keeps them
		return "", a.Len() == b.Len()
	}
	for i := range a.Len() {
		if path, same := compare(a.Index(i), b.Index(i)); !same {
			return fmt.Sprintf("[%d]%s", i, path), false
		}
	}
	return "", true
}

func compareEntries(a, b reflect.Value) (path string, same bool) {
	if a.Len() != b.Len() || marshalsItself(a.Type().Key()) { // such a key may come back equal, and yet not ==
		return "", a.Len() == b.Len()
	}
	for key, value := range a.Seq2() {
		other := b.MapIndex(key)
		if !other.IsValid() {
			return "[]", false
		}
		if path, same := compare(value, other); !same {
			return "[]" + path, false
		}
	}
	return "", true
}
