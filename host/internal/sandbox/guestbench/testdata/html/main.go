// Command html is the baseline for the html guest: a plain WASI command on html-to-markdown.
package main

import (
	"log"
	"os"

	htmltomarkdown "github.com/JohannesKaufmann/html-to-markdown/v2"
)

func main() {
	markdown, err := htmltomarkdown.ConvertReader(os.Stdin)
	if err == nil {
		_, err = os.Stdout.Write(markdown)
	}
	if err != nil {
		log.Fatal(err)
	}
}
