// Command jq is the baseline for the jq guest: a plain WASI command on gojq and encoding/json.
package main

import (
	"encoding/json"
	"log"
	"os"

	"github.com/itchyny/gojq"
)

func main() {
	var args struct{ Query string }
	check(json.Unmarshal([]byte(os.Args[1]), &args))
	query, err := gojq.Parse(args.Query)
	check(err)

	var input any
	dec := json.NewDecoder(os.Stdin)
	dec.UseNumber()
	check(dec.Decode(&input))

	enc := json.NewEncoder(os.Stdout)
	enc.SetEscapeHTML(false)
	results := query.Run(input)
	for result, ok := results.Next(); ok; result, ok = results.Next() {
		if err, failed := result.(error); failed {
			check(err)
		}
		check(enc.Encode(result))
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
