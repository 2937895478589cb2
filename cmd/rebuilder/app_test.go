package main

import (
	"log"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWhatALoaderSendsPastItsReplyStaysOutOfTheLog(t *testing.T) {
	var out strings.Builder
	logger := log.New(withoutSurplus{&out}, "", 0)
	logger.Printf("Unsolicited response received on idle HTTP channel starting with %q; err=<nil>", "row data")
	logger.Print("another line")
	assert.NotContains(t, out.String(), "row data")
	assert.Regexp(t, "Content-Length.*another line", out.String())
}
