// Package latencyhttp measures HTTP servers and clients, and the token streams that pass through them.
//
// [Handler] records each request that a server answers, and [Transport] each call that a client
// makes. Both read the response as it passes, for chunks, token counts, the model, errors inside a
// stream and streams that end early. They know the common model APIs by their shapes, change no
// byte, delay no chunk and keep no text. For any other transport, use package latencystream.
//
// A gateway uses both. Its requests then show where their time went: the upstream's own queue,
// prefill and decode, the gateway's hold-back, or a slow client.
package latencyhttp
