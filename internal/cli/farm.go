package cli

import (
	"errors"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/format/farmfile"
	"github.com/croft/croft/internal/format/yamldoc"
)

const farmFile = "farm.yaml"

func (a *app) farm() *cobra.Command {
	cmd := &cobra.Command{Use: "farm", Short: "Set up fleets and queues"}
	makeParent(cmd)
	cmd.AddCommand(a.farmInit(), a.farmApply(), a.farmShow(), a.farmDrain(), a.farmExport(), a.farmDestroy(), a.farmLogin(), a.farmLogout())
	return cmd
}

func (a *app) farmInit() *cobra.Command {
	var backend string
	cmd := &cobra.Command{
		Use:   "init " + strings.Join(farmfile.Presets, "|"),
		Short: "Write a farm.yaml to start from",
		Args:  needs(1, 1),
		RunE: func(_ *cobra.Command, args []string) error {
			preset, err := farmfile.Preset(args[0], backend)
			if err != nil {
				return err
			}
			file, err := os.OpenFile(farmFile, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
			if errors.Is(err, fs.ErrExist) {
				return refuse.Errorf("%s exists; move it away first", farmFile)
			} else if err != nil {
				return err
			}
			_, err = file.WriteString(preset)
			if err = errors.Join(err, file.Close()); err != nil {
				return errors.Join(err, os.Remove(farmFile))
			}
			a.notef("wrote %s; edit it, then run `croft farm apply %[1]s`", farmFile)
			return nil
		},
	}
	cmd.Flags().StringVar(&backend, "backend", "", "the `BACKEND` of the cuda and cpu presets: local, or deadline for AWS Deadline Cloud")
	return cmd
}

// readFarm reads the file that a command's arguments name, or else ./farm.yaml.
func readFarm(args []string) (farm.Farm, error) {
	path := append(args, farmFile)[0]
	data, err := yamldoc.ReadFile(path)
	if err != nil {
		return farm.Farm{}, refuse.Wrap(err)
	}
	return farmfile.Read(path, data)
}

func (a *app) farmShow() *cobra.Command {
	return a.reports(&cobra.Command{
		Use:   "show",
		Short: "Show the farm in force",
		Args:  needs(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			current, err := a.client.Farm(cmd.Context())
			switch {
			case err != nil:
				return err
			case a.asJSON:
				return printJSON(a, current.Masked())
			}
			for _, line := range farm.Diff(farm.Farm{}, current) {
				a.printf("%s\n", printable(strings.TrimPrefix(line, "+ ")))
			}
			return nil
		},
	})
}
