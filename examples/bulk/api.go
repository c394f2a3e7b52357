package main

import (
	"encoding/json"
	"fmt"
	"iter"
	"net/http"
)

const maxRows = 100 // in one call

type row struct {
	ID    int
	Email string
}

// rowsAfter stands for a query such as SELECT … WHERE id > ? ORDER BY id, on a table
// of the given size. One row in 10,000 has no address.
func rowsAfter(id, size int) iter.Seq[row] {
	return func(yield func(row) bool) {
		for n := id + 1; n <= size; n++ {
			r := row{ID: n}
			if n%10_000 != 417 {
				r.Email = fmt.Sprintf("user%d@example.com", n)
			}
			if !yield(r) {
				return
			}
		}
	}
}

// serveAPI stands for a bulk endpoint that takes all the rows of a call or none,
// and does not say which is at fault. It answers with a contact ID for each.
func serveAPI(w http.ResponseWriter, req *http.Request) {
	var rows []row
	if err := json.NewDecoder(req.Body).Decode(&rows); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	if len(rows) > maxRows {
		http.Error(w, "too many rows", http.StatusRequestEntityTooLarge)
		return
	}
	contacts := make([]string, len(rows))
	for i, r := range rows {
		if r.Email == "" {
			http.Error(w, "a row has no address", http.StatusUnprocessableEntity)
			return
		}
		contacts[i] = fmt.Sprint("contact-", r.ID)
	}
	_ = json.NewEncoder(w).Encode(contacts) // it fails only if the caller has gone
}
