// Print writes the built-in stories to standard output, for the checks that need a text file.
package main

import (
	"fmt"

	"github.com/gradus-ml/gradus/internal/text/stories"
)

func main() { fmt.Print(stories.Text()) }
