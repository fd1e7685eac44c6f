package deputy

import "os/exec"

func startApart(cmd *exec.Cmd) error { return cmd.Start() }
