// Prints a line for each name: its addresses, "no such name" or another error.
package main

import (
	"fmt"
	"net"
	"os"
	"strings"
)

func main() {
	for _, name := range os.Args[1:] {
		addresses, err := net.LookupHost(name)
		if failure, ok := err.(*net.DNSError); ok && failure.IsNotFound {
			fmt.Println("no such name")
		} else if err != nil {
			fmt.Println(err)
		} else {
			fmt.Println(strings.Join(addresses, " "))
		}
	}
}
