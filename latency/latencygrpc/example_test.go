package latencygrpc_test

import (
	"log"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/inferlat/inferlat/latency"
	"github.com/inferlat/inferlat/latency/latencygrpc"
)

func Example() {
	rec, err := latency.New(latency.Config{})
	if err != nil {
		log.Fatal(err)
	}
	server := grpc.NewServer(
		grpc.ChainUnaryInterceptor(latencygrpc.UnaryServerInterceptor(rec)),
		grpc.ChainStreamInterceptor(latencygrpc.StreamServerInterceptor(rec, latencygrpc.WithServerTiming())),
		grpc.StatsHandler(latencygrpc.ServerStatsHandler()),
	)
	defer server.Stop()
	// Output:
}

// A client whose response messages are strings, of which an empty one is a keep-alive.
func ExampleWithDescribe() {
	rec, err := latency.New(latency.Config{})
	if err != nil {
		log.Fatal(err)
	}
	describe := latencygrpc.WithDescribe(func(message any) latencygrpc.Message {
		reply, _ := message.(*wrapperspb.StringValue)
		return latencygrpc.Message{Chunk: reply.GetValue() != ""}
	})
	conn, err := grpc.NewClient("127.0.0.1:8001",
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithChainUnaryInterceptor(latencygrpc.UnaryClientInterceptor(rec)),
		grpc.WithChainStreamInterceptor(latencygrpc.StreamClientInterceptor(rec, describe)),
	)
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
	// Output:
}
