// Command croft runs GPU jobs: it is the command line, the server, the agent and the runner.
package main

import (
	"os"

	"github.com/croft/croft/internal/backend/remote"
	"github.com/croft/croft/internal/cli"
	"github.com/croft/croft/internal/deputy"
	"github.com/croft/croft/internal/runner"
	"github.com/croft/croft/internal/server"
)

func main() {
	if len(os.Args) > 1 && os.Args[1] == runner.Command {
		os.Exit(runner.Main(os.Args[2:]))
	}
	if len(os.Args) > 1 && os.Args[1] == remote.Command {
		os.Exit(server.Agent(os.Args[2:]))
	}
	if len(os.Args) == 2 && os.Args[1] == deputy.Command {
		os.Exit(server.Deputy())
	}
	os.Exit(cli.Main(os.Args[1:]))
}
