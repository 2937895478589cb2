package rebuild

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/rebuilder/rebuilder/cdc"
	"github.com/rebuilder/rebuilder/rebuild/internal/plan"
)

// Server is one of the MySQL servers that hold the rules' tables. A deployment with only one may leave it without a name.
type Server struct {
	// Name is what a rule's Sources call it, and the [cdc.Batch.Source] of its changes.
	Name string
	// Original says that the deployment had this server before it had a list. It keeps that position, and those marks.
	Original bool
	// DB is for reading its catalog, and Database is that of tables which are named without one. Only binding uses them.
	DB       *sql.DB
	Database string
	// MySQL and Replay are as in [Options]. Only a worker uses them.
	MySQL  *mysql.Config
	Replay func(ctx context.Context, from time.Time, sink cdc.Sink) error
}

// ID returns what the server's position and marks are stored under. It is empty for an Original server.
func (s Server) ID() string {
	if s.Original {
		return ""
	}
	return s.Name
}

// ValidateServers is [Validate], and also checks the rules' Sources against the servers' names.
func ValidateServers(servers []Server, rules []Rule) Problems {
	return problemsOf(plan.Validate(specsOf(rules), plan.Map(servers, func(s Server) string { return s.Name })))
}

// serverName matches what can stand in the fields of a hash, and in Kafka's topics, as it is.
var serverName = regexp.MustCompile(`^[\w-]{1,32}$`)

func checkServers(servers []Server) error {
	if len(servers) == 0 {
		return errors.New("rebuild: there is no server")
	}
	for i, s := range servers {
		switch {
		case !serverName.MatchString(s.Name) && (s.Name != "" || len(servers) > 1):
			return fmt.Errorf(`rebuild: a server is named %q: name each with up to 32 letters, digits, "_" and "-"`, s.Name)
		case slices.ContainsFunc(servers[:i], func(other Server) bool { return other.Name == s.Name || other.ID() == s.ID() }):
			return fmt.Errorf("rebuild: the server %q has the name of another, or both are Original", s.Name)
		}
	}
	return nil
}
