// fetch URL...: prints each page as Go's own resolver and TLS get it, or why they could not.
package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
)

func fetch(url string) error {
	response, err := http.Get(url)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = io.Copy(os.Stdout, response.Body)
	return err
}

func main() {
	for _, url := range os.Args[1:] {
		if err := fetch(url); err != nil {
			fmt.Println("failed:", err)
		}
	}
}
