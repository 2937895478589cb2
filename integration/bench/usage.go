package main

import (
	"fmt"
	"time"

	"github.com/prometheus/procfs"

	"github.com/rebuilder/rebuilder/internal/localserver"
)

// parts names some running processes, and cpuTimes holds a time for each name.
type (
	parts    map[string]*localserver.Process
	cpuTimes map[string]time.Duration
)

// spentSince returns the CPU time that the processes have used, less an earlier reading.
// One that the earlier reading lacks is counted from its start.
func (ps parts) spentSince(earlier cpuTimes) (cpuTimes, error) {
	spent := cpuTimes{}
	for name, p := range ps {
		process, _ := procfs.NewProc(p.Pid()) // Stat fails too.
		stat, err := process.Stat()
		if err != nil {
			return nil, fmt.Errorf("%s has ended; its log ends:\n%s", name, p.Log())
		}
		spent[name] = time.Duration(stat.CPUTime()*float64(time.Second)) - earlier[name]
	}
	return spent, nil
}

// peakMiB returns the most resident memory that a running process has had.
func peakMiB(p *localserver.Process) (float64, error) {
	process, err := procfs.NewProc(p.Pid())
	if err != nil {
		return 0, err
	}
	status, err := process.NewStatus()
	return float64(status.VmHWM) / (1 << 20), err
}
