package localserver

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// ConfigFile is the file in its folder that a process of NewRebuilder reads.
const ConfigFile = "rebuilder.yaml"

// NewRebuilder prepares a command of a rebuilder binary. The caller writes ConfigFile, with Addr as "listen".
func NewRebuilder(binary string, args ...string) (*Process, error) {
	p, err := NewProcess("service", 1)
	if err == nil {
		p.Command, p.Ready = append([]string{binary, "--config", p.Path(ConfigFile)}, args...), Answers("http://"+p.Addr()+"/readyz")
	}
	return p, err
}

// Metric returns the sum of a metric's series that have all of the labels, each written as `rule="item"`.
func (p *Process) Metric(ctx context.Context, name string, labels ...string) (sum float64, err error) {
	_, page, err := Call(ctx, http.MethodGet, "http://"+p.Addr()+"/metrics", "")
	if err != nil {
		return 0, err
	}
	err = fmt.Errorf("there is no metric %s%s", name, labels)
	for line := range strings.Lines(page) {
		if (strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{")) && ContainsAll(line, labels) {
			var value float64
			if value, err = strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64); err != nil {
				break
			}
			sum += value
		}
	}
	return sum, err
}

// ContainsAll reports whether a line has every one of the texts.
func ContainsAll(line string, texts []string) bool {
	return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(line, text) })
}

// Answers returns a Process.Ready that asks a URL.
func Answers(url string) func(context.Context) error {
	return func(ctx context.Context) error {
		_, _, err := Call(ctx, http.MethodGet, url, "")
		return err
	}
}

// Call makes an HTTP request with a body of JSON. Any status but a success comes with an error; with no answer it is 0.
func Call(ctx context.Context, method, url, body string) (status int, answer string, err error) {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return 0, "", err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := (&http.Client{Timeout: patience}).Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s: %s", method, url, response.Status, content)
	}
	return response.StatusCode, string(content), err
}
