package stream

import "github.com/inferlat/inferlat/span"

// cloudflare reads Workers AI. Its streams end with [DONE].
func cloudflare(v value, e *event) bool {
	success := v.get("success")
	if success.isBool() && v.get("errors").isArray() && v.get("result").exists() {
		result := v.get("result")
		e.model, e.finished = result.get("model").text(), true
		e.readUsage(result.get("usage"))
		if !success.isTrue() {
			e.fail(span.Error, nil)
		}
		return true
	}
	response, calls := v.get("response"), v.get("tool_calls")
	e.readUsage(v.get("usage"))
	padded := v.get("p").isString() // it pads each event, to hide the lengths of tokens
	hasOutput := response.exists() || calls.isArray()
	evident := padded || e.following || e.usage != usage{} && calls.isArray()
	if !e.framed || !hasOutput || !evident {
		return false
	}
	e.add(answer, response.nonEmpty() || response.isNumber() || response.isBool()) // a token that is valid JSON comes unquoted
	e.readToolCalls(calls)
	return true
}
