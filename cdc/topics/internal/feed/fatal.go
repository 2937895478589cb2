package feed

// FatalError is an error that waiting cannot cure.
type FatalError struct{ error }

// Unwrap returns the cause.
func (f FatalError) Unwrap() error { return f.error }

// NewFatal marks an error so. It returns nil for nil.
func NewFatal(err error) error {
	if err == nil {
		return nil
	}
	return FatalError{err}
}
