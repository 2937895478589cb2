package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/rebuilder/rebuilder/cmd/rebuilder/internal/doctor"
)

func newDoctorCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the config against MySQL, Redis and Kafka",
		Long: `doctor makes every check at once, and gives for each finding what was found, what
follows and the fix. A check that could not run says so. It writes nothing.

For a server with mysql.changes, it reads the topics' last messages, and says what
their producer, as it is set up, will never tell.

It exits 1 if it finds a problem, and 2 if that is a mistake in the config. Mere
advice leaves the exit code at 0.`,
		Example: `  rebuilder doctor
  rebuilder doctor --json`,
		Args: noArgs,
	}
	out := newOutput(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cfg, err := a.load(cmd)
		if !cfg.HasMySQL() {
			return err
		}
		report, err := doctor.Run(cmd.Context(), cfg)
		if err != nil {
			return err
		}
		err = out.judge(cmd, report.OK, report, report.Print)
		if errors.Is(err, errFound) && report.BadConfig() {
			return errBadConfig
		}
		return err
	}
	return cmd
}
