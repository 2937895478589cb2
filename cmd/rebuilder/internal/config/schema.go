package config

import _ "embed"

//go:embed schema.json
var schema string

// Schema returns the JSON Schema of a config file. It lets an editor complete
// and check fields; [Load] checks more.
func Schema() string { return schema }
