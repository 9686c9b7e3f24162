// Package engine learns a continuously batching engine from its traffic, and predicts it under other loads.
package engine
