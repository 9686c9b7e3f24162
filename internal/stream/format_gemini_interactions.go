package stream

import (
	"bytes"

	"github.com/inferlat/inferlat/span"
)

// geminiInteractions reads Gemini's Interactions API, with its present event names and its first ones.
func geminiInteractions(v value, e *event) bool {
	hasAnswer := v.get("status").isString() && v.get("steps").or(v.get("outputs")).isArray()
	if v.get("object").is("interaction") || hasAnswer && v.get("usage").get("total_input_tokens").isNumber() {
		e.readInteraction(v)
		e.finished = true
		return true
	}
	e.partial = true
	interaction := v.get("interaction")
	switch string(v.get("event_type").text()) {
	case "interaction.created", "interaction.start":
		e.starts, e.model = true, interaction.get("model").text()
		return interaction.isObject()
	case "interaction.completed", "interaction.complete":
		e.readInteraction(interaction)
		e.finished = true
		return interaction.isObject()
	case "interaction.status_update":
		e.readStatus(v.get("status"))
	case "step.start":
		step := v.get("step")
		e.add(answer, step.get("type").is("function_call") && step.get("name").nonEmpty())
		e.add(answer, step.get("type").is("model_output") && step.get("content").first().get("text").nonEmpty())
	case "step.delta", "content.delta":
		delta := v.get("delta")
		kind := delta.get("type").text()
		e.add(summary, string(kind) == "thought_summary" && delta.get("content").get("text").nonEmpty())
		e.add(answer, delta.get("text").nonEmpty() || delta.get("arguments").nonEmpty() ||
			isAnyOf(kind, "image", "audio", "video", "document") || bytes.HasSuffix(kind, []byte("_call")))
		return len(kind) > 0
	case "error":
		e.fail(span.Error, errorKind(v.get("error")))
	default:
		return false
	}
	return e.following
}

func (e *event) readInteraction(interaction value) {
	counts := interaction.get("usage")
	thoughts := counts.get("total_thought_tokens").count()
	e.model = interaction.get("model").text()
	e.usage = usage{
		input:  addCounts(counts.get("total_input_tokens").count(), counts.get("total_tool_use_tokens").count()),
		cached: counts.get("total_cached_tokens").count(),
		output: addCounts(counts.get("total_output_tokens").count(), thoughts), reasoning: thoughts,
	}
	e.readStatus(interaction.get("status"))
}
