// Command croft runs GPU jobs: it is the command line, the server and the runner.
package main

import (
	"os"

	"github.com/croft/croft/internal/cli"
	"github.com/croft/croft/internal/runner"
)

func main() {
	if len(os.Args) > 1 && os.Args[1] == runner.Command {
		os.Exit(runner.Main(os.Args[2:]))
	}
	os.Exit(cli.Main(os.Args[1:]))
}
