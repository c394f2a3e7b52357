package sqlitestore

import (
	"fmt"
	"strings"
)

// Running a statement costs about as much as changing a row, so rows go bulkRows at a
// time. A row of more than largeRow bytes should go alone: all arguments are copied at once.
const bulkRows, largeRow = 32, 64 << 10

// A bulk is a statement for one row, and the same for bulkRows of them.
// In both, ?1 is the queue's name.
type bulk struct{ one, many string }

// newBulk puts a list of rows in place of the %s in statement.
func newBulk(statement, row string) bulk {
	return bulk{fmt.Sprintf(statement, row), fmt.Sprintf(statement, row+strings.Repeat(", "+row, bulkRows-1))}
}

// runBulk runs b for all rows. appendArgs adds one row's arguments to a list.
func runBulk[Row any](c *conn, b bulk, queue string, rows []Row, appendArgs func([]any, Row) []any) error {
	args := []any{queue}
	for len(rows) > 0 {
		statement, n := b.one, 1
		if len(rows) >= bulkRows {
			statement, n = b.many, bulkRows
		}
		args = args[:1]
		for _, row := range rows[:n] {
			args = appendArgs(args, row)
		}
		if err := c.exec(statement, args...); err != nil {
			return err
		}
		rows = rows[n:]
	}
	return nil
}

func appendID(args []any, id int64) []any { return append(args, id) }
