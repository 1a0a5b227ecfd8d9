// Bench measures the speed of the library's parts on this machine.
package main

import "github.com/gradus-ml/gradus/internal/cli"

func main() { cli.Main(command()) }

func command() cli.Command {
	return cli.Command{
		Name:     "bench",
		Summary:  "Measure the speed of the library's parts on this machine.",
		Usage:    "SUBCOMMAND [flags]",
		Examples: []string{"bench gemm", "bench gemm -threads 1 -json"},
		Subcommands: []cli.Command{
			gemmCommand(),
			scalingCommand(),
			gruCommand(),
			sparseCommand(),
			remoteCommand(),
		},
	}
}

func declarePrecision(f *cli.Flags, precision *string, usual string) {
	f.ChoiceVar(precision, "precision", usual, []string{"mixed", "float32"}, "the `PRECISION` of large matrix products, as for train")
}
