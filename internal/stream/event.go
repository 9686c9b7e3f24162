package stream

import "bytes"

// output says which kinds of generated text a value holds. Tool calls count as answer.
type output uint8

const (
	reasoning output = 1 << iota
	answer
)

func (o *output) add(kind output, present bool) {
	if present {
		*o |= kind
	}
}

// An event is what one JSON object says. Keys come in any order, and many are common words, so
// parse gathers them all and classify decides which were a model's.
type event struct {
	scanner
	kind, model, errKind []byte
	head                 int // where the leading fields that isHead picks end

	known    bool // only a model API has this shape
	partial  bool // only a stream has this shape
	finished bool
	failed   bool
	out      output

	begun, ended uint64 // a bit for each choice or candidate
	usage        usage
	timing       Timing

	// These count only beside the key or type that confirms them.
	loose                  output
	hasText, hasCandidates bool
	hasFlag, flag          bool // Ollama's "done", llama.cpp's "stop"
	hasError, plainError   bool
}

// parse fills in an empty event, and reports whether b is one JSON object. It passes over the
// first skip bytes, which are the head of an earlier event.
func (e *event) parse(b []byte, skip int) bool {
	if e.b, e.i = b, skip; skip == 0 && (!e.eat('{') || e.eat('}')) {
		return e.peek() == 0
	}
	first, inHead := skip == 0, true
	for key := range e.members {
		start := e.i
		e.field(key)
		if inHead = inHead && isHead(key); inHead {
			if e.i == start {
				e.skip()
			}
			if e.peek() == ',' {
				e.head = e.i + 1
			}
		}
		e.plainError = e.plainError || first && e.hasError
		first = false
	}
	return !e.bad && e.peek() == 0
}

// isHead reports whether key is one that OpenAI-style servers repeat at the start of each event.
func isHead(key []byte) bool {
	switch string(key) {
	case "id", "object", "created", "model", "provider", "service_tier", "system_fingerprint":
		return true
	}
	return false
}

func (e *event) field(key []byte) {
	switch string(key) {
	case "model", "modelVersion":
		e.model = e.str()
	case "type":
		e.kind = e.str()
	case "object":
		e.object()
	case "error":
		e.readError()
	case "choices", "candidates":
		for range e.items {
			e.choice()
		}
	case "promptFeedback":
		for key := range e.fields {
			if string(key) == "blockReason" && e.filled() {
				e.known, e.finished = true, true
			}
		}
	case "response", "delta":
		e.looseText(answer)
		e.envelope()
	case "message", "content_block", "item", "x_groq":
		e.envelope()
	case "content":
		e.looseText(answer)
	case "thinking":
		e.looseText(reasoning)
	case "done", "stop":
		if v, ok := e.boolean(); ok {
			e.flag, e.hasFlag = v, true
		}
	case "token":
		e.token()
	case "generated_text":
		if _, ok := e.text(); ok {
			e.known, e.finished = true, true
		}
	case "usage", "usageMetadata", "details", "timings", "time_info", "metrics":
		e.figures()
	default:
		e.topFigure(key)
	}
}

func (e *event) object() {
	switch string(e.str()) {
	case "chat.completion.chunk":
		e.known, e.partial = true, true
	case "chat.completion", "text_completion", "response":
		e.known = true
	case "error":
		e.failed = true
	}
}

func (e *event) looseText(kind output) {
	v, ok := e.text()
	e.hasText = e.hasText || ok
	e.loose.add(kind, len(v) > 0)
}

// readError keeps an error's type or code and never its message, which may quote the prompt.
func (e *event) readError() {
	e.hasError = e.filled() || e.peek() == 't'
	for key := range e.fields {
		switch string(key) {
		case "message":
			if e.filled() {
				e.hasError, e.plainError = true, true
			}
		case "type", "code", "status":
			if v := e.str(); len(v) > 0 {
				e.hasError, e.errKind = true, v
			} else if e.count() > 0 {
				e.hasError = true
			}
		default: // some servers send an empty error with every event
			e.hasError = e.filled() || e.hasError
		}
	}
}

// choice reads one of OpenAI's choices or Gemini's candidates.
func (e *event) choice() {
	index, ended := 0, false
	for key := range e.fields {
		switch string(key) {
		case "index":
			index = e.count()
		case "delta":
			e.partial = true
			e.message()
		case "message":
			e.message()
		case "text":
			e.known = true
			e.out.add(answer, e.filled())
		case "content":
			e.parts()
		case "finish_reason", "finishReason":
			reason := e.str()
			e.known, ended = true, len(reason) > 0
			if string(reason) == "error" || string(reason) == "abort" {
				e.failed, e.errKind = true, reason
			}
		}
	}
	bit := uint64(1) << min(index, 63)
	e.begun |= bit
	if ended {
		e.ended |= bit
	}
}

func (e *event) message() {
	for key := range e.fields {
		e.known = true
		switch string(key) {
		case "content", "refusal":
			e.out.add(answer, e.filled())
			for range e.items {
				e.part()
			}
		case "reasoning", "reasoning_content":
			e.out.add(reasoning, e.filled())
		case "reasoning_details":
			for range e.items {
				e.out.add(reasoning, e.anyFilled("text", "summary"))
			}
		case "tool_calls":
			e.out.add(answer, e.toolCalls())
		case "function_call":
			e.out.add(answer, e.anyFilled("name", "arguments"))
		case "audio":
			e.out.add(answer, e.anyFilled("transcript", "data"))
		}
	}
}

// anyFilled reports whether an object has text under either key.
func (e *event) anyFilled(a, b string) (found bool) {
	for key := range e.fields {
		if (string(key) == a || string(key) == b) && e.filled() {
			found = true
		}
	}
	return found
}

func (e *event) toolCalls() (found bool) {
	for range e.items {
		for key := range e.fields {
			if string(key) == "function" && e.anyFilled("name", "arguments") ||
				string(key) == "custom" && e.anyFilled("name", "input") {
				found = true
			}
		}
	}
	return found
}

func (e *event) parts() {
	for key := range e.fields {
		if string(key) == "parts" {
			e.known, e.hasCandidates = true, true
			for range e.items {
				e.part()
			}
		}
	}
}

// part reads one piece of a list of content, as Gemini and Mistral send it.
func (e *event) part() {
	kind, present := answer, false
	for key := range e.fields {
		switch string(key) {
		case "text":
			present = e.filled() || present
		case "functionCall", "executableCode", "inlineData":
			present = present || e.peek() == '{'
		case "thinking":
			kind, present = reasoning, true
		case "thought":
			if v, _ := e.boolean(); v {
				kind = reasoning
			}
		}
	}
	e.out.add(kind, present)
}

// envelope reads the value in which Anthropic, the Responses API, Ollama or Groq nests its news.
func (e *event) envelope() {
	for key := range e.fields {
		switch string(key) {
		case "text", "content", "partial_json", "name":
			e.looseText(answer)
		case "thinking":
			e.looseText(reasoning)
		case "tool_calls":
			e.loose.add(answer, e.toolCalls())
		case "stop_reason":
			e.flag = e.filled()
		case "model":
			e.model = e.str()
		case "usage":
			e.figures()
		case "error":
			e.readError()
		}
	}
}

// token reads TGI's token.
func (e *event) token() {
	present, special := false, false
	for key := range e.fields {
		switch string(key) {
		case "text":
			e.known, e.partial, present = true, true, e.filled()
		case "special":
			special, _ = e.boolean()
		}
	}
	e.out.add(answer, present && !special)
}

// classify settles what parse could not. inModel says that an earlier event was a model's.
func (e *event) classify(inModel bool) {
	switch string(e.kind) {
	case "":
	case "error":
		e.failed = true
	case "message_start":
		e.known, e.partial = true, true
		e.usage.output = 0 // a placeholder, which would outlive a stream that is cut short
	case "content_block_start", "content_block_delta":
		e.known, e.partial, e.out = true, true, e.loose
	case "message_delta":
		e.finished = e.flag
	case "message_stop":
		e.finished = true
	default:
		if kind, ok := bytes.CutPrefix(e.kind, []byte("response.")); ok {
			e.classifyResponse(kind)
		}
	}
	if e.hasFlag && (e.hasText || inModel) {
		e.known, e.partial, e.finished = true, !e.flag, e.flag
		e.out |= e.loose
	}
	e.known = e.known || len(e.model) > 0 && e.usage != usage{}
	e.failed = e.failed || e.hasError && (e.plainError || e.known || inModel)
}

func (e *event) classifyResponse(kind []byte) {
	switch string(kind) {
	case "created", "queued", "in_progress":
	case "completed", "incomplete", "done":
		e.finished = true
	case "failed", "error":
		e.failed = true
	case "output_item.added":
		e.out = e.loose // a tool's name
	default:
		if !bytes.HasSuffix(kind, []byte(".delta")) {
			return
		}
		generated := answer
		if bytes.HasPrefix(kind, []byte("reasoning")) {
			generated = reasoning
		}
		e.out.add(generated, e.loose != 0)
	}
	e.known, e.partial = true, true
}
