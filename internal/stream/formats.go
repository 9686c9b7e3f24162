package stream

// formats are asked in this order, and the first that knows an object reads it.
var formats = [...]format{
	openAIChat,
	openAIResponses,
	anthropic,
	gemini,
	geminiInteractions,
	bedrockConverse,
	bedrockModels,
	ollama,
	llamaCPP,
	cohere,
	tgi,
	sglang,
	triton,
	cloudflare,
	watsonx,
	alephAlpha,
	openAIAssistants,
	openAIMedia,
	mistralConversations,
	embeddings, // last, since it takes any object with usage
}
