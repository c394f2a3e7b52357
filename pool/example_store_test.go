package pool_test

import (
	"context"
	"fmt"
	"log"

	"github.com/drip/drip/pool"
)

// A mapStore is the least that a Store does. A real one, such as a Queue from
// contrib/sqlitestore, keeps its records on disk and refuses a second pool.
type mapStore map[int64]pool.Record

func (s mapStore) Acquire(_ context.Context, load func(pool.Record)) error {
	for _, r := range s {
		load(r)
	}
	return nil
}

func (s mapStore) Write(_ context.Context, changes []pool.Change) error {
	for _, c := range changes {
		if c.Op == pool.OpPut {
			s[c.ID] = c.Record
		} else {
			delete(s, c.ID)
		}
	}
	return nil
}

func (mapStore) Release() {}

// The jobs that one pool leaves in a Store are run by the next.
func ExampleStore() {
	ctx, store := context.Background(), mapStore{}
	start := func() *pool.Pool[string] {
		p, err := pool.New(func(_ context.Context, name string) error {
			fmt.Println("welcome,", name)
			return nil
		}, pool.Config[string]{Workers: 1, Store: store})
		if err != nil {
			log.Fatal(err)
		}
		if err := p.Restore(ctx); err != nil {
			log.Fatal(err)
		}
		return p
	}

	p := start()
	p.Pause()
	if _, err := p.SubmitAll(ctx, []string{"Ada", "Grace"}); err != nil {
		log.Fatal(err)
	}
	if _, err := p.Stop(ctx); err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(store), "stored")

	if _, err := start().Shutdown(ctx); err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(store), "stored")
	// Output:
	// 2 stored
	// welcome, Ada
	// welcome, Grace
	// 0 stored
}
