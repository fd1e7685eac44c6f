package spool

const terminalFile = "terminal"

// Terminal is the socket at which the runner of a shell answers its client.
func (d Dir) Terminal() string { return d.path(terminalFile) }
