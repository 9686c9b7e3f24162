// Speed runs the benchmarks in ../bench beside their peers, on 1 and on 2 cores, and prints each
// ratio with its target. It exits with status 1 if a target is missed. A few targets are out of
// reach; their rows say so, and fail only if the ratio falls below a guard near today's.
//
// Every round runs every benchmark, so that a slow minute of the machine slows all of them, and
// each figure is the median of the rounds. Run it while nothing else runs:
//
//	make speed
package main

import (
	"bytes"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

func main() {
	log.SetFlags(0)
	rounds := flag.Int("rounds", 31, "how often to run each timed benchmark")
	length := flag.Duration("time", 100*time.Millisecond, "how long each run lasts")
	only := flag.String("only", "", "run only the benchmarks that match this regular expression")
	flag.Parse()
	wanted, err := regexp.Compile(*only)
	if err != nil || *rounds < 1 || *length <= 0 {
		log.Fatal("speed: want a valid -only, at least 1 round and a -time above 0")
	}

	var chosen []row
	for _, r := range rows() {
		if wanted.MatchString(r.benchmark) {
			chosen = append(chosen, r)
		}
	}
	measured, err := measure(chosen, *rounds, *length)
	if err != nil {
		log.Fatal("speed: ", err)
	}
	if missed := report(os.Stdout, chosen, measured); missed > 0 {
		log.Fatalf("targets missed: %d", missed)
	}
}

func measure(rows []row, rounds int, length time.Duration) (*results, error) {
	dir, err := os.MkdirTemp("", "speed")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	binary := filepath.Join(dir, "bench.exe")
	if _, err := output("go", "test", "-c", "-o", binary, "github.com/inferlat/inferlat/internal/lab/bench"); err != nil {
		return nil, err
	}

	var timed, slow, sized []string
	for _, r := range rows {
		switch {
		case r.slow:
			slow = append(slow, r.benchmark)
		case r.timed:
			timed = append(timed, r.benchmark)
		default:
			sized = append(sized, r.benchmark)
		}
	}
	var all results
	run := func(benchmarks []string, cores, benchtime string) error {
		if len(benchmarks) == 0 {
			return nil
		}
		out, err := output(binary, "-test.run=^$", "-test.benchmem", "-test.cpu="+cores, "-test.benchtime="+benchtime,
			"-test.bench=^Benchmark("+strings.Join(benchmarks, "|")+")$")
		all.read(out)
		return err
	}
	for round := range rounds {
		log.Printf("round %d of %d", round+1, rounds)
		if err := run(timed, "1,2", length.String()); err != nil {
			return nil, err
		}
		if round%5 != 0 {
			continue
		}
		if err := run(slow, "1,2", "1x"); err != nil {
			return nil, err
		}
	}
	return &all, run(sized, "1", "1x")
}

func output(program string, args ...string) (string, error) {
	out, err := exec.Command(program, args...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", filepath.Base(program), err, bytes.TrimSpace(out))
	}
	return string(out), nil
}
