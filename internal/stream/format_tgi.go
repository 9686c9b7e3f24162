package stream

import "github.com/inferlat/inferlat/span"

// tgi reads /generate and /generate_stream of Hugging Face's Text Generation Inference.
func tgi(v value, e *event) bool {
	if kind := v.get("error_type"); kind.isString() && v.get("error").isString() {
		switch {
		case kind.is("validation"):
			e.fail(span.Invalid, kind.text())
		case kind.is("overloaded"):
			e.fail(span.Rejected, kind.text())
		default:
			e.fail(span.Error, kind.text())
		}
		return true
	}
	token, generated, details := v.get("token"), v.get("generated_text"), v.get("details")
	e.partial = token.get("text").isString() && (generated.exists() || token.get("special").isBool())
	if !e.partial && !generated.isString() {
		return false
	}
	e.finished = generated.isString()
	e.add(answer, token.get("text").nonEmpty() && !token.get("special").isTrue())
	e.readFinishReason(details.get("finish_reason"))
	e.usage = usage{input: details.get("input_length").count(), output: details.get("generated_tokens").count()}
	return true
}
