package quantile_test

import (
	"fmt"
	"log"
	"sync"
	"time"

	"github.com/inferlat/inferlat/quantile"
)

func ExampleSketch() {
	var s quantile.Sketch
	for range 29 {
		s.Add(10 * time.Millisecond)
	}
	s.Add(5 * time.Second)

	p99, err := s.Quantile(0.99)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(p99)
	fmt.Println(&s)
	// Output:
	// 5s
	// n=30 p50=10ms p90=10ms p99=5s max=5s
}

func ExampleSketch_Interval() {
	var s quantile.Sketch
	for i := range time.Duration(100) {
		s.Add((i + 1) * time.Millisecond)
	}
	in, err := s.Interval(0.99, 0.95)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("the p99 is at least", in.Lo.Round(time.Millisecond))
	fmt.Println("100 values give an upper bound:", in.HasHi)
	// Output:
	// the p99 is at least 96ms
	// 100 values give an upper bound: false
}

func ExampleShared() {
	var s quantile.Shared
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() { s.Add(20 * time.Millisecond) })
	}
	wg.Wait()
	fmt.Println(s.Snapshot())
	// Output:
	// n=8 p50=20ms p90=20ms p99=20ms max=20ms
}

func ExampleWindow() {
	w, err := quantile.NewWindow(5 * time.Minute)
	if err != nil {
		log.Fatal(err)
	}
	w.AddAt(9*time.Second, time.Now().Add(-time.Hour))
	w.Add(20 * time.Millisecond)
	fmt.Println(w.Snapshot())
	// Output:
	// n=1 p50=20ms p90=20ms p99=20ms max=20ms
}

func ExampleExact() {
	values := []float64{5, 3, 1, 4, 2}
	nearest, _ := quantile.Exact(values, 0.9)
	numpy, _ := quantile.Interpolated(values, 0.9)
	fmt.Printf("%.1f %.1f\n", nearest, numpy)
	// Output:
	// 5.0 4.6
}
