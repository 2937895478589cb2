// Command demo changes a small shop in MySQL, and shows each change reach Redis. It starts the
// servers and rebuilder, unless it is given the addresses of ones that are running.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/rebuilder/rebuilder/internal/localserver"
)

type options struct {
	binary      string
	kafka, keep bool
	running     addresses
}

// addresses says where the shop is. That of MySQL is user:password@host:port.
type addresses struct{ mysql, redis, rebuilder string }

func main() {
	var o options
	flag.StringVar(&o.binary, "binary", "bin/rebuilder", "the rebuilder to run")
	flag.BoolVar(&o.kafka, "kafka", false, "send the changes through Kafka")
	flag.BoolVar(&o.keep, "keep", false, "stay up afterwards, until Ctrl-C")
	flag.StringVar(&o.running.mysql, "mysql", "", "`user:password@host:port` of a running MySQL with shop.sql freshly loaded")
	flag.StringVar(&o.running.redis, "redis", "", "`host:port` of a running Redis")
	flag.StringVar(&o.running.rebuilder, "rebuilder", "", "`host:port` of a running rebuilder")
	flag.Parse()
	if err := run(o); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(o options) error {
	ctx, cancel := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer cancel()
	switch at := o.running; {
	case at == addresses{}:
		return runLocally(ctx, o)
	case at.mysql == "" || at.redis == "" || at.rebuilder == "":
		return errors.New("give all of -mysql, -redis and -rebuilder, or none")
	default:
		if err := await(ctx, "rebuilder to be ready", localserver.Answers("http://"+at.rebuilder+"/readyz")); err != nil {
			return err
		}
		return show(ctx, at, o.keep, "")
	}
}

func runLocally(ctx context.Context, o options) error {
	var s stack
	defer s.close()
	if err := s.start(ctx, o); err != nil {
		return err
	}
	tip := fmt.Sprintf("  Commands     %s status --config %s\n", o.binary, s.config())
	if err := show(ctx, s.addresses(), o.keep, tip); err != nil {
		return fmt.Errorf("%w\nrebuilder's log ends:\n%s", err, s.rebuilder.Log())
	}
	return nil
}

// show plays the scenes. With keep it then says where everything is, and waits for Ctrl-C.
func show(ctx context.Context, at addresses, keep bool, tip string) error {
	shop, err := openShop(at)
	if err != nil {
		return err
	}
	defer shop.close()
	for _, scene := range scenes() {
		if err := shop.play(ctx, scene); err != nil {
			return err
		}
	}
	fmt.Println("\nEvery change reached Redis. The rules are in deploy/demo/rebuilder.yaml.")
	if keep {
		fmt.Printf("\n  MySQL        mysql://%s/shop\n  Redis        redis://%s\n  Status page  http://%s/\n%s\nCtrl-C stops and removes it all.\n",
			at.mysql, at.redis, at.rebuilder, tip)
		<-ctx.Done()
	}
	return nil
}
