// Command chat-service streams a model's answers over HTTP, to any number of clients at once.
//
//	curl -N localhost:8080 -d '{"messages": [{"role": "user", "content": "Name a colour."}]}'
package main

import (
	"context"
	"encoding/json"
	"flag"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/gradus-ml/gradus/generator"
)

func main() {
	name := flag.String("ckpt", "HuggingFaceTB/SmolLM2-135M-Instruct", "the model")
	address := flag.String("listen", "127.0.0.1:8080", "where to listen")
	flag.Parse()
	g, err := generator.Load(context.Background(), *name, nil)
	if err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("tcp", *address)
	if err != nil {
		log.Fatal(err)
	}
	log.Printf("listening on http://%s", listener.Addr())
	log.Fatal((&http.Server{Handler: chat(g), ReadHeaderTimeout: 10 * time.Second}).Serve(listener))
}

// chat answers with a line of JSON for each piece. A client that leaves ends its request's context, and so the work.
func chat(g *generator.Generator) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var request struct {
			Messages    []generator.Message
			Temperature *float64
			Seed        uint64
		}
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<20)).Decode(&request); err != nil {
			http.Error(w, "send the messages as JSON: "+err.Error(), http.StatusBadRequest)
			return
		}
		started, options := false, generator.Options{Temperature: request.Temperature, Seed: request.Seed}
		for piece, err := range g.Chat(r.Context(), request.Messages, options) {
			if err != nil && !started {
				http.Error(w, err.Error(), http.StatusBadRequest)
			} else if err != nil || json.NewEncoder(w).Encode(piece) != nil {
				panic(http.ErrAbortHandler) // so that the client can't take the answer for a whole one
			}
			started = true
			w.(http.Flusher).Flush()
		}
	}
}
