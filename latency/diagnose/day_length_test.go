//go:build !race

package diagnose_test

import "time"

const healthyFor = 24 * time.Hour
