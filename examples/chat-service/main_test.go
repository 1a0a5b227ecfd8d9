package main

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/generator"
	"github.com/gradus-ml/gradus/internal/arch"
	mt "github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/internal/testutil/recipetest"
)

func serve(t *testing.T) (*generator.Generator, *httptest.Server) {
	dir, _ := recipetest.Run(t, recipetest.Kinds()["dense"].Resize(func(s *arch.Sizes) { s.Context = 64 }), 1)
	g := mt.Must(generator.Load(t.Context(), dir, nil))
	server := httptest.NewServer(chat(g))
	t.Cleanup(server.Close)
	return g, server
}

func post(server *httptest.Server, body string) (*http.Response, error) {
	return server.Client().Post(server.URL, "application/json", strings.NewReader(body))
}

func TestStreamsTheAnswersPieces(t *testing.T) {
	g, server := serve(t)
	const body = `{"messages": [{"role": "user", "content": "Hi"}], "temperature": 2, "seed": 3}`
	left, err := post(server, body)
	mt.OK(t, err)
	left.Body.Close() // A client that leaves disturbs no other.
	response, err := post(server, body)
	mt.OK(t, err)
	defer response.Body.Close()
	var got, want []generator.Piece
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		got = append(got, generator.Piece{})
		mt.OK(t, json.Unmarshal(lines.Bytes(), &got[len(got)-1]))
	}
	for piece, err := range g.Chat(t.Context(), []generator.Message{{Role: "user", Content: "Hi"}}, generator.Options{Temperature: new(2.0), Seed: 3}) {
		mt.OK(t, err)
		want = append(want, piece)
	}
	if len(got) < 2 || !reflect.DeepEqual(got, want) || response.ContentLength != -1 {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestBadRequests(t *testing.T) {
	_, server := serve(t)
	for body, want := range map[string]string{
		"Hi": "as JSON", "{}": "nothing to answer",
		`{"messages": [{"role": "user", "content": "` + strings.Repeat("a", 64) + `"}]}`: "too long",
	} {
		response, err := post(server, body)
		mt.OK(t, err)
		text := string(mt.Must(io.ReadAll(response.Body)))
		response.Body.Close()
		if response.StatusCode != http.StatusBadRequest || !strings.Contains(text, want) {
			t.Errorf("%s: got %s, %q", body, response.Status, text)
		}
	}
}

func TestItIsUnderSixtyLines(t *testing.T) {
	if lines := strings.Count(string(mt.Must(os.ReadFile("main.go"))), "\n"); lines >= 60 {
		t.Errorf("it has %d, and the manual says fewer than 60", lines)
	}
}
