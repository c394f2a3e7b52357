package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
)

const maxDocuments = 200 // in one call

type document struct {
	ID    int
	Title string
}

// A result is the index's answer for one document. Status is as in HTTP.
type result struct {
	Status int
	Reason string
}

// sampleDocuments returns n documents, of which one in a thousand has no title.
func sampleDocuments(n int) []document {
	docs := make([]document, n)
	for i := range docs {
		if docs[i].ID = i + 1; i%1000 != 416 {
			docs[i].Title = fmt.Sprint("Document ", i+1)
		}
	}
	return docs
}

// An index stands for a search engine's bulk endpoint.
type index struct {
	mu     sync.Mutex
	tries  map[int]int
	stored []document
}

func newIndex() *index { return &index{tries: map[int]int{}} }

func (x *index) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	var docs []document
	if err := json.NewDecoder(req.Body).Decode(&docs); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	if len(docs) > maxDocuments {
		http.Error(w, "too many documents", http.StatusRequestEntityTooLarge)
		return
	}
	results := make([]result, len(docs))
	for i, d := range docs {
		results[i] = x.store(d)
	}
	_ = json.NewEncoder(w).Encode(results) // it fails only if the caller has gone
}

// store is too busy for one document in ten, the first time that it comes.
func (x *index) store(d document) result {
	x.mu.Lock()
	defer x.mu.Unlock()
	switch x.tries[d.ID]++; {
	case d.Title == "":
		return result{http.StatusBadRequest, "it has no title"}
	case d.ID%10 == 0 && x.tries[d.ID] == 1:
		return result{http.StatusTooManyRequests, "the index is busy"}
	}
	x.stored = append(x.stored, d)
	return result{Status: http.StatusCreated}
}
