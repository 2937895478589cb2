package outage

import "errors"

// Trouble is a failure that concerns only some rules or keys, such as a locked table or one dead master
// of a cluster. Nobody waits it out: the rest of the work goes on, and what was left is done later.
type Trouble struct { //nolint:errname // It is also stored and shown, where it is no error.
	// Problem and Fix are for operators, and hold no row data.
	Problem, Fix string
}

// Error implements error.
func (t Trouble) Error() string { return t.Problem }

// Of returns an error that is both the trouble and its cause. It has only the trouble's text, since the cause's may name a key.
func (t Trouble) Of(cause error) error { return causedError{t, cause} }

type causedError struct {
	Trouble
	cause error
}

func (e causedError) Unwrap() []error { return []error{e.Trouble, e.cause} }

// IsTrouble reports whether err wraps a [Trouble].
func IsTrouble(err error) bool { return err != nil && errors.As(err, new(Trouble)) }

// Troubles lets a run of steps go on past a [Trouble]. The zero value is ready to use.
type Troubles struct {
	// First is the first one that Pass was given, or nil.
	First error
}

// Pass returns err, unless it is a [Trouble].
func (t *Troubles) Pass(err error) error {
	if !IsTrouble(err) {
		return err
	}
	if t.First == nil {
		t.First = err
	}
	return nil
}

// End is given the last step's error, and returns that of the whole run.
func (t *Troubles) End(err error) error {
	if err := t.Pass(err); err != nil {
		return err
	}
	return t.First
}
