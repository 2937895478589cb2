// Command withservers starts one MySQL and one Kafka, runs a command with their addresses in the
// variables that package testenv reads, and stops them. A server whose variable is set already is
// not started.
//
//	withservers [-redis] [-kafka=false] COMMAND [ARGUMENT...]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/rebuilder/rebuilder/internal/localserver"
	"github.com/rebuilder/rebuilder/internal/testenv"
)

// A starter starts a server, and returns its address and the function that stops it.
type starter func(context.Context) (address string, stop func(), err error)

func main() {
	shareRedis := flag.Bool("redis", false, "start a shared Redis too, in place of a process for each test")
	withKafka := flag.Bool("kafka", true, "start Kafka")
	flag.Parse()
	starters := map[string]starter{testenv.MySQLVariable: startMySQL}
	if *withKafka {
		starters[testenv.KafkaVariable] = startKafka
	}
	if *shareRedis {
		starters[testenv.RedisVariable] = startRedis
	}
	err := run(starters, flag.Args())
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() > 0 {
		os.Exit(exit.ExitCode())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "withservers:", err)
		os.Exit(1)
	}
}

func run(starters map[string]starter, command []string) error {
	if len(command) == 0 {
		return errors.New("usage: withservers [-redis] [-kafka=false] COMMAND [ARGUMENT...]")
	}
	ctx, cancel := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer cancel()
	stops := make(chan func(), len(starters))
	defer func() {
		for range len(stops) {
			(<-stops)()
		}
	}()
	if err := startMissing(ctx, starters, stops); err != nil {
		// Not wrapped: only the command's own exit status is passed on in silence.
		return errors.New(err.Error())
	}
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	return cmd.Run()
}

func startMissing(ctx context.Context, starters map[string]starter, stops chan<- func()) error {
	group, ctx := errgroup.WithContext(ctx)
	for variable, start := range starters {
		if os.Getenv(variable) != "" {
			continue
		}
		group.Go(func() error {
			address, stop, err := start(ctx)
			if err != nil {
				return err
			}
			stops <- stop
			return os.Setenv(variable, address)
		})
	}
	return group.Wait()
}

func startMySQL(ctx context.Context) (address string, stop func(), err error) {
	server, err := localserver.StartMySQL(ctx, testenv.MySQLVersion())
	if err != nil {
		return "", nil, err
	}
	return "mysql://root@" + server.Addr(), server.Close, nil
}

func startRedis(ctx context.Context) (address string, stop func(), err error) {
	args := append(localserver.WithoutDangerousCommands(), "--databases", "256")
	server, err := localserver.StartRedis(ctx, testenv.RedisVersion(), args...)
	if err != nil {
		return "", nil, err
	}
	return "redis://" + server.Addr(), server.Close, nil
}

func startKafka(ctx context.Context) (address string, stop func(), err error) {
	cluster, err := localserver.StartKafka(ctx, localserver.KafkaOptions{})
	if err != nil {
		return "", nil, err
	}
	return strings.Join(cluster.Addrs("PLAINTEXT"), ","), cluster.Close, nil
}
