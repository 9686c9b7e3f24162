package stream

// minFileRun is the length from which a run of base64 characters is taken for an image, audio or a
// file. No word is that long.
const minFileRun = 200

// A Prompt estimates the input tokens of a request from its JSON body, as that passes in pieces of
// any size. It keeps the model's name and no other text. The zero value is ready to use.
//
// Common tokenizers give a token for about four characters of English or code, for two of an
// alphabet such as Cyrillic, and for each of Chinese or Japanese; and at least one for each word.
// The estimate counts the strings of the body that way, without keys and base64.
type Prompt struct {
	depth   int
	inArray uint64 // a bit for each of the innermost 64 levels, which is set if that level is an array
	done    bool   // the object has closed
	broken  bool   // the body is not a JSON object

	inString, isKey bool
	expectsKey      bool
	inNumber        bool
	escape          int       // 1 after a backslash, and 2 to 5 in the digits of \uXXXX
	codeUnit        rune      // the value of those digits so far
	topKey          shortText // the key of the outermost member that is being read
	model           shortText
	hasModel        bool // the model's name is whole

	quarters int64 // the estimate by characters, in quarters of a token
	words    int64
	inWord   bool
	run      int64 // how many base64 characters have come in a row; they are not in quarters yet
	tokenIDs int64 // the numbers in a prompt that was sent as tokens
}

// A shortText holds the start of a string, and knows whether that is all of it.
type shortText struct {
	bytes [128]byte
	size  int
}

func (t *shortText) add(c byte) {
	if t.size < len(t.bytes) {
		t.bytes[t.size] = c
	}
	t.size = min(t.size+1, len(t.bytes)+1)
}

// whole returns the string, or nil if it did not fit.
func (t *shortText) whole() []byte {
	if t.size > len(t.bytes) {
		return nil
	}
	return t.bytes[:t.size]
}

// Feed reads the next piece of the body, and reports whether that piece completed it.
func (p *Prompt) Feed(piece []byte) (completed bool) {
	for _, c := range piece {
		switch {
		case p.done || p.broken:
			return completed
		case p.inString:
			p.stringByte(c)
		case c > ' ':
			p.structureByte(c)
			completed = p.done
		}
	}
	return completed
}

// Tokens returns the estimate, or 0 unless a whole JSON object has passed.
func (p *Prompt) Tokens() int {
	if !p.done {
		return 0
	}
	return int(min(max((p.quarters+3)/4, p.words)+p.tokenIDs, maxCount))
}

// Model returns the name that the client asked for, if it has passed.
func (p *Prompt) Model() string {
	if !p.hasModel {
		return ""
	}
	return decodeName(p.model.whole())
}

// structureByte takes a byte that is outside any string, and is not white space.
func (p *Prompt) structureByte(c byte) {
	if p.depth == 0 && c != '{' {
		p.broken = true
		return
	}
	isDigit := '0' <= c && c <= '9'
	switch c {
	case '{', '[':
		p.depth++
		p.inArray <<= 1
		if c == '[' {
			p.inArray |= 1
		}
		p.expectsKey = c == '{'
	case '}', ']':
		p.depth--
		p.inArray >>= 1
		p.done = p.depth == 0
	case ',':
		p.expectsKey = p.inArray&1 == 0
	case '"':
		p.inString = true
		p.isKey, p.expectsKey = p.expectsKey, false
		if p.depth == 1 && p.isKey {
			p.topKey.size = 0
		} else if p.inModel() {
			p.model.size, p.hasModel = 0, false
		}
	default:
		if isDigit && !p.inNumber && p.inArray&1 == 1 && isAnyOf(p.topKey.whole(), "prompt", "input", "input_ids") {
			p.tokenIDs++
		}
	}
	p.inNumber = isDigit || c == '.'
}

func (p *Prompt) inModel() bool {
	return p.depth == 1 && !p.isKey && string(p.topKey.whole()) == "model"
}

// stringByte takes a byte inside a string, or the quote that closes it.
func (p *Prompt) stringByte(c byte) {
	if c == '"' && p.escape == 0 {
		p.hasModel = p.hasModel || p.inModel()
		p.inString = false
		p.endRun()
		p.inWord = false
		return
	}
	character, complete := p.unescape(c)
	switch {
	case p.isKey && p.depth == 1:
		p.topKey.add(c)
	case p.isKey:
	case p.inModel():
		p.model.add(c)
	case complete:
		p.countCharacter(character)
	}
}

// unescape returns the character that c completes, if it does. Past ASCII only its size matters,
// so the first byte of a character in UTF-8 stands for the least one of that length.
func (p *Prompt) unescape(c byte) (character rune, complete bool) {
	switch {
	case p.escape == 0 && c == '\\':
		p.escape = 1
		return 0, false
	case p.escape == 0 && c >= 0xe0:
		return 0x800, true
	case p.escape == 0:
		return rune(c), c < 0x80 || c >= 0xc0
	case p.escape == 1 && c == 'u':
		p.escape, p.codeUnit = 2, 0
		return 0, false
	case p.escape == 1:
		p.escape = 0
		if c == 'n' || c == 'r' || c == 't' {
			return ' ', true
		}
		return rune(c), true
	}
	digit := rune(c & 0x0f)
	if c > '9' {
		digit += 9
	}
	p.codeUnit = p.codeUnit<<4 | digit
	p.escape = (p.escape + 1) % 6
	secondOfPair := 0xdc00 <= p.codeUnit && p.codeUnit <= 0xdfff
	return p.codeUnit, p.escape == 0 && !secondOfPair
}

func (p *Prompt) countCharacter(c rune) {
	if c > ' ' && !p.inWord {
		p.words++
	}
	p.inWord = c > ' '
	isLetter := 'a' <= c|0x20 && c|0x20 <= 'z'
	if isLetter || '0' <= c && c <= '9' || c == '+' || c == '/' || c == '-' || c == '_' || c == '=' {
		p.run++
		return
	}
	p.endRun()
	switch {
	case c < 0x80:
		p.quarters++
	case c < 0x800:
		p.quarters += 2
	default:
		p.quarters += 4
	}
}

// endRun counts a run of base64 characters as text, unless it is long enough to be a file.
func (p *Prompt) endRun() {
	if p.run < minFileRun {
		p.quarters += p.run
	}
	p.run = 0
}
