package testserver

// Quit ends the server in good order, and keeps its address for Restart. Unlike Kill,
// it also ends the processes that the server has started, such as nginx's workers.
func (s *Server) Quit() { s.end(s.spec.quit) }
