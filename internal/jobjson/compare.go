package jobjson

import (
	"fmt"
	"reflect"
)

// compare reports whether a value has come back the same, and if not, where it differs.
// A slice or map that is empty is the same as one that is nil.
func compare(a, b reflect.Value) (path string, same bool) {
	if m := marshallingOf(a.Type()); m == byValue || m == byPointer && a.CanAddr() {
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
	if a.Len() != b.Len() {
		return "", false
	}
	for key, value := range a.Seq2() {
		other := b.MapIndex(key)
		if !other.IsValid() && marshallingOf(key.Type()) != byFields {
			continue // such a key may come back equal, and yet not ==
		} else if !other.IsValid() {
			return "[]", false
		}
		if path, same := compare(value, other); !same {
			return "[]" + path, false
		}
	}
	return "", true
}
