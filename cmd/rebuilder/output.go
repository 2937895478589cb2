package main

import (
	"bufio"
	"encoding/json"
	"io"

	"github.com/spf13/cobra"
)

// output is the --json flag of a command that reports.
type output struct {
	json bool
}

func newOutput(cmd *cobra.Command) *output {
	o := &output{}
	cmd.Flags().BoolVar(&o.json, "json", false, "print JSON")
	return o
}

// print writes a report to stdout: as one line of JSON, or else by text, which
// need not check its writes.
func (o *output) print(cmd *cobra.Command, report any, text func(io.Writer)) error {
	if o.json {
		encoder := json.NewEncoder(cmd.OutOrStdout())
		encoder.SetEscapeHTML(false)
		return encoder.Encode(report)
	}
	w := bufio.NewWriter(cmd.OutOrStdout())
	text(w)
	return w.Flush()
}

// judge is print for a command that exits 1 unless all is well.
func (o *output) judge(cmd *cobra.Command, ok bool, report any, text func(io.Writer)) error {
	if err := o.print(cmd, report, text); err != nil || ok {
		return err
	}
	return errFound
}
