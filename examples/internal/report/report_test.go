package report

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/slo"
	"github.com/inferlat/inferlat/span"
)

func TestAMisspelledObjectiveIsNoted(t *testing.T) {
	objectives, err := slo.ParseObjectives([]byte(`[
		{"name": "right", "op": "chat", "model": "llama", "budget": "1ns", "target": 0.9},
		{"name": "case", "op": "Chat", "budget": "1s", "target": 0.9},
		{"name": "space", "model": "llama ", "budget": "1s", "target": 0.9}]`))
	require.NoError(t, err)
	rec, err := latency.New(latency.Config{Objectives: objectives})
	require.NoError(t, err)
	assert.Empty(t, Unmatched(rec.Snapshot()))

	rec.Observe(&span.Record{Op: "chat", Model: "llama", Total: 5})
	rec.Observe(&span.Record{Op: "embed", Model: "llama", Total: 5})
	notes := Unmatched(rec.Snapshot())
	require.Len(t, notes, 2)
	assert.Regexp(t, `"case".* op "Chat".*\["chat" "embed"\]`, notes[0])
	assert.Regexp(t, `"space".* model "llama ".*\["llama"\]`, notes[1])
}

func TestASavedSnapshotStartsWithTheMagic(t *testing.T) {
	data, err := new(latency.Snapshot).MarshalBinary()
	require.NoError(t, err)
	assert.Equal(t, SnapshotMagic, string(data[:len(SnapshotMagic)]))
}

func TestAnOutputNeverReplacesAnInput(t *testing.T) {
	dir := t.TempDir()
	input, link, fresh := filepath.Join(dir, "input"), filepath.Join(dir, "link"), filepath.Join(dir, "fresh")
	require.NoError(t, os.WriteFile(input, nil, 0o600))
	require.NoError(t, os.Link(input, link))

	require.NoError(t, CheckOutputs([]string{"", fresh, ""}, []string{input, ""}))
	require.ErrorContains(t, CheckOutputs([]string{link}, []string{input}), "also an input")
	require.ErrorContains(t, CheckOutputs([]string{fresh, dir + "/./fresh"}, nil), "another output")
	require.ErrorContains(t, CheckOutputs([]string{dir}, nil), "it is a folder")
}

func TestNotesWrapAt100Columns(t *testing.T) {
	words := strings.Repeat("µs ", 33)
	assert.Equal(t, words+"a\n    b\\x1b", wrap(words+"a b\x1b"))
}
