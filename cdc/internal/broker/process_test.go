package broker

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyAnEndedProcessOfThisHostIsOutlived(t *testing.T) {
	ended := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^$")
	require.NoError(t, ended.Run())
	self := process{pid: os.Getpid(), started: 2, host: "web-1"}
	for id, want := range map[string]bool{
		self.String():                                   false,
		process{self.pid, 1, "web-1"}.String():          true,
		process{ended.Process.Pid, 1, "web-1"}.String(): true,
		process{ended.Process.Pid, 1, "web-2"}.String(): false,
		process{os.Getppid(), 1, "web-1"}.String():      false,
		"console-consumer":                              false,
	} {
		assert.Equal(t, want, self.outlived(id), id)
	}
}
