// Package stats holds the statistics behind intervals, verdicts, release checks and fitted models.
package stats

import "math"

// BinomialCDF returns P(X <= k) for X successes in n trials that each succeed with chance p.
func BinomialCDF(k, n uint64, p float64) float64 {
	switch {
	case k >= n || p <= 0:
		return 1
	case p >= 1:
		return 0
	}
	return incompleteBeta(float64(n-k), float64(k)+1, 1-p, p)
}

// BinomialTail returns P(X >= k), without the cancellation of 1 - [BinomialCDF].
//
// The one-sided Clopper-Pearson lower bound on a share of k in n, at confidence c, exceeds p
// exactly when BinomialTail(k, n, p) < 1-c. The upper bound is at most p exactly when
// BinomialCDF(k, n, p) <= 1-c.
func BinomialTail(k, n uint64, p float64) float64 {
	switch {
	case k == 0:
		return 1
	case k > n || p <= 0:
		return 0
	case p >= 1:
		return 1
	}
	return incompleteBeta(float64(k), float64(n-k)+1, p, 1-p)
}

// Search returns the least x in [lo, hi) for which ok holds, or hi. Once ok holds it must
// hold for every larger x.
func Search(lo, hi uint64, ok func(uint64) bool) uint64 {
	for lo < hi {
		mid := lo + (hi-lo)/2
		if ok(mid) {
			hi = mid
		} else {
			lo = mid + 1
		}
	}
	return lo
}

// incompleteBeta is the regularized incomplete beta function I_x(a, b), from its continued
// fraction (DLMF 8.17.22), which converges quickly on the near side of the mean.
// y is 1-x, passed in because a tiny y does not survive the subtraction.
func incompleteBeta(a, b, x, y float64) float64 {
	flipped := x > (a+1)/(a+b+2)
	if flipped {
		a, b, x, y = b, a, y, x
	}
	// The fraction is 1/(1+d1/(1+d2/(1+...))). num and den are the ratios of successive
	// numerators and denominators, kept off zero so that the next step can divide by them.
	num, den, fraction := 1.0, 0.0, 1.0
	step := func(d float64) float64 {
		num, den = offZero(1+d/num), 1/offZero(1+d*den)
		fraction *= num * den
		return num * den
	}
	for m := 0.0; m < 1e6; m++ {
		step(-(a + m) * (a + b + m) * x / ((a + 2*m) * (a + 2*m + 1)))
		change := step((m + 1) * (b - m - 1) * x / ((a + 2*m + 1) * (a + 2*m + 2)))
		if math.Abs(change-1) < 1e-15 {
			break
		}
	}
	v := betaFactor(a, b, x, y) / (a * fraction)
	if flipped {
		v = 1 - v
	}
	return min(1, max(0, v))
}

func offZero(x float64) float64 { return math.Copysign(max(math.Abs(x), 1e-300), x) }

// betaFactor returns x^a y^b / B(a, b). Stirling's formula cancels the large terms on paper,
// where a difference of log-gammas would lose five digits more at a billion trials.
func betaFactor(a, b, x, y float64) float64 {
	n, excess := a+b, x*b-y*a
	power := func(count, share, excess float64) float64 { // count x log(share x n / count)
		if math.Abs(excess) < count/2 {
			return count * math.Log1p(excess/count)
		}
		return count * math.Log(share*n/count)
	}
	exponent := power(a, x, excess) + power(b, y, -excess) + stirlingError(n) - stirlingError(a) - stirlingError(b)
	return math.Sqrt(a*b/n/(2*math.Pi)) * math.Exp(exponent)
}

// stirlingError returns log Gamma(x) less Stirling's approximation to it (DLMF 5.11.1).
func stirlingError(x float64) float64 {
	if x < 50 {
		logGamma, _ := math.Lgamma(x)
		return logGamma - (x-0.5)*math.Log(x) + x - math.Log(2*math.Pi)/2
	}
	return (1 - (1-2/(7*x*x))/(30*x*x)) / (12 * x)
}
