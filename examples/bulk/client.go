package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/drip/drip/httplimit"
	"github.com/drip/drip/pool"
)

type client struct {
	http *http.Client
	url  string
}

// send makes one call, and returns a contact ID for each row.
func (c client) send(ctx context.Context, rows []row) (contacts []string, err error) {
	body, err := json.Marshal(rows)
	if err != nil {
		return nil, pool.Permanent(err)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, bytes.NewReader(body))
	if err != nil {
		return nil, pool.Permanent(err)
	}
	resp, err := httplimit.Check(c.http.Do(req))
	if blamesRows(err) {
		return nil, pool.Split(err)
	}
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	err = json.NewDecoder(resp.Body).Decode(&contacts)
	return contacts, err
}

// blamesRows reports whether the API refused what it was sent. Any other error, such as
// a 401, says nothing against a row.
func blamesRows(err error) bool {
	var status *httplimit.StatusError
	return errors.As(err, &status) &&
		(status.StatusCode == http.StatusUnprocessableEntity || status.StatusCode == http.StatusRequestEntityTooLarge)
}
