package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/inferlat/inferlat/examples/internal/report"
)

// saveEvery is the most of the error budgets' history that a crash loses.
const saveEvery = time.Minute

// restoreBudgets carries the error budgets over from the last run. It then saves them, so that a
// path that cannot be written shows at the start and not at the end.
func (g *gateway) restoreBudgets() error {
	if g.budgets == "" {
		return nil
	}
	dropped, err := report.ReadFile("-error-budgets", g.budgets, g.rec.Evaluator().RestoreBudgets)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		g.log.Info("the error budgets start full", "file", g.budgets)
	case err != nil:
		return fmt.Errorf("%w; move the file away to start with full budgets", err)
	default:
		g.log.Info("restored the error budgets", "file", g.budgets)
	}
	for _, name := range dropped {
		g.log.Warn("an objective has changed or is gone, so its saved error budget is dropped", "objective", name)
	}
	return g.saveBudgets()
}

// saveBudgetsPeriodically saves the error budgets now and then, until ctx ends.
func (g *gateway) saveBudgetsPeriodically(ctx context.Context) {
	ticker := time.NewTicker(saveEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if err := g.saveBudgets(); err != nil {
			g.log.Error("the error budgets were not saved", "error", err)
		}
	}
}

func (g *gateway) saveBudgets() error {
	if g.budgets == "" {
		return nil
	}
	if err := replaceFile(g.budgets, g.rec.Evaluator().SaveBudgets()); err != nil {
		return fmt.Errorf("-error-budgets: %w", err)
	}
	return nil
}

// replaceFile leaves the old contents or the new at path, whenever the machine stops.
func replaceFile(path string, data []byte) error {
	file, err := os.Create(path + ".new")
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	err = errors.Join(err, file.Sync(), file.Close())
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return os.Rename(file.Name(), path)
}
