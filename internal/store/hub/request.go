package hub

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const maxRedirects = 10

// remoteFile is what the hub says of a file.
type remoteFile struct {
	name, etag, commit string
	size               int64 // -1 if unknown
}

// head asks about a file. The answer is on the hub's last
// response, which for a large file is a redirect to a storage host.
func (r *Repo) head(ctx context.Context, file string) (remoteFile, error) {
	response, err := r.send(ctx, http.MethodHead, file, 0)
	if err != nil {
		return remoteFile{}, err
	}
	defer response.Body.Close()
	header := response.Header
	if response.StatusCode >= 400 {
		if header.Get("X-Error-Code") == "EntryNotFound" && r.commit != "" {
			_ = writeSmall(r.path(".no_exist", r.commit, file), "") // it only saves asking again
		}
		return remoteFile{}, r.statusError(response, file)
	}
	etag := cmp.Or(header.Get("X-Linked-Etag"), header.Get("ETag"))
	info := remoteFile{name: file, etag: strings.Trim(strings.TrimPrefix(etag, "W/"), `"`), size: -1}
	if size, err := strconv.ParseInt(header.Get("X-Linked-Size"), 10, 64); err == nil {
		info.size = size
	} else if response.StatusCode == http.StatusOK {
		info.size = response.ContentLength
	}
	// Both become parts of paths.
	info.commit = header.Get("X-Repo-Commit")
	if !commitPattern.MatchString(info.commit) || !IsFileName(info.etag) {
		return remoteFile{}, fmt.Errorf("%s gave no valid commit and ETag for %s, as a hub would; check HF_ENDPOINT and any proxy",
			response.Request.URL.Host, file)
	}
	if commitPattern.MatchString(r.revision) && info.commit != r.revision {
		return remoteFile{}, fmt.Errorf("%s answered with the commit %s, not the one named; check HF_ENDPOINT", response.Request.URL.Host, info.commit)
	}
	return info, nil
}

// send makes one request, from offset on, and follows redirects: a HEAD only within the hub.
func (r *Repo) send(ctx context.Context, method, file string, offset int64) (*http.Response, error) {
	hub, err := url.Parse(r.client.Endpoint)
	if err != nil || hub.Host == "" || hub.Scheme != "https" && hub.Scheme != "http" {
		return nil, errors.New("HF_ENDPOINT is not an address such as https://huggingface.co")
	}
	if strings.ContainsFunc(r.client.Token, func(c rune) bool { return c < ' ' || c > '~' }) {
		return nil, errors.New("the token has characters that no token has; set HF_TOKEN again, or run `hf auth login`")
	}
	ctx, watch := withIdleTimeout(ctx, r.client.Timeout)
	address := hub.JoinPath(r.name, "resolve", url.PathEscape(cmp.Or(r.commit, r.revision)), file)
	request, err := http.NewRequestWithContext(ctx, method, address.String(), nil)
	if err != nil {
		watch.stop()
		return nil, err
	}
	request.Header.Set("User-Agent", "gradus")
	request.Header.Set("Accept-Encoding", "identity") // sizes and ranges must be of the file itself
	if offset > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	client := http.Client{
		Transport: authorizer{hub, r.client.Token},
		CheckRedirect: func(next *http.Request, via []*http.Request) error {
			if len(via) >= maxRedirects {
				return errors.New("too many redirects")
			}
			// A mirror may hand over to the hub, whose own redirects then count as within it.
			leaves := !sameOrigin(next.URL, hub) && !sameOrigin(next.URL, via[len(via)-1].URL)
			if method == http.MethodHead && leaves && next.Response.Header.Get("X-Repo-Commit") != "" {
				return http.ErrUseLastResponse
			}
			return nil
		},
	}
	response, err := client.Do(request)
	if err != nil {
		defer watch.stop()
		return nil, networkError(ctx, hub.Host, err)
	}
	watch.body = response.Body
	response.Body = watch
	return response, nil
}

// authorizer adds the token request by request. Left to itself, net/http would
// pass it on to subdomains and other ports.
type authorizer struct {
	hub   *url.URL
	token string
}

func (a authorizer) RoundTrip(request *http.Request) (*http.Response, error) {
	if a.token != "" && sameOrigin(request.URL, a.hub) {
		request = request.Clone(request.Context())
		request.Header.Set("Authorization", "Bearer "+a.token)
	}
	return http.DefaultTransport.RoundTrip(request)
}

func sameOrigin(a, b *url.URL) bool {
	usual := map[string]string{"http": "80", "https": "443"}[a.Scheme]
	return a.Scheme == b.Scheme && strings.EqualFold(a.Hostname(), b.Hostname()) && cmp.Or(a.Port(), usual) == cmp.Or(b.Port(), usual)
}

// presentable guards against an error that quotes the server, which may echo the token or go on for megabytes.
// The token goes first, or the cut could leave a part of it. The remedy is at the end.
func (c *Client) presentable(err error) error {
	const head, tail = 300, 150
	text := err.Error()
	if c.Token != "" {
		text = strings.ReplaceAll(text, c.Token, "[token]")
	}
	if len(text) > head+tail {
		text = strings.ToValidUTF8(text[:head]+"…"+text[len(text)-tail:], "")
	}
	if text == err.Error() {
		return err
	}
	return errors.New(text)
}

// statusError explains a refusal in our own words: the server's are not trusted.
func (r *Repo) statusError(response *http.Response, file string) error {
	status, code := response.StatusCode, response.Header.Get("X-Error-Code")
	answer := fmt.Sprintf("%s answered %d %s", response.Request.URL.Host, status, http.StatusText(status))
	hub, _ := url.Parse(r.client.Endpoint) // send has checked it
	// Any refusal by a storage host is worth a retry, since its signed addresses expire.
	elsewhere := !sameOrigin(response.Request.URL, hub)
	fromStorage := response.Request.Method == http.MethodGet && elsewhere
	switch message := response.Header.Get("X-Error-Message"); {
	case fromStorage, status == http.StatusRequestTimeout, status == http.StatusTooManyRequests, status >= 500:
		return transient{fmt.Errorf("%s for %s; try again later", answer, file), requestedWait(response.Header)}
	case elsewhere && r.client.Token != "" && (status == http.StatusUnauthorized || status == http.StatusForbidden):
		return fmt.Errorf("%s; HF_ENDPOINT redirects there, and the token does not follow: check the name, "+
			"and for a private or gated model set HF_ENDPOINT to the hub itself", answer)
	case message == "Invalid credentials in Authorization header":
		return errors.New("the hub refuses the token, which may have expired; renew HF_TOKEN or the saved one, " +
			"or set HF_HUB_DISABLE_IMPLICIT_TOKEN=1 to send none")
	case message == "Access to this resource is disabled.":
		return errors.New("the hub has disabled the model; choose another")
	case code == "RevisionNotFound" && r.commit != "":
		return fmt.Errorf("the hub no longer has the commit %s; name another, as in %s@%s", r.commit, r.name, defaultRevision)
	case code == "RevisionNotFound":
		return fmt.Errorf("the model has no %s branch, tag or commit; name one that it has, as in %s@REVISION", r.revision, r.name)
	case code == "GatedRepo":
		return errors.New("the model is gated; accept its terms on the hub and set HF_TOKEN")
	case code == "EntryNotFound", status == http.StatusNotFound && code == "" && r.commit != "":
		return missingFile(file)
	case status == http.StatusUnauthorized, status == http.StatusForbidden, status == http.StatusNotFound:
		// The hub does not tell a private model from one that does not exist.
		return fmt.Errorf("no such file, folder or public model (%s); check the name, and HF_TOKEN if it is private", answer)
	}
	return fmt.Errorf("%s for %s", answer, file)
}

// requestedWait reads the hub's RateLimit header, or else the Retry-After of other servers.
func requestedWait(header http.Header) time.Duration {
	text := header.Get("Retry-After")
	if match := rateLimitPattern.FindStringSubmatch(header.Get("RateLimit")); match != nil {
		text = match[1]
	}
	seconds, _ := strconv.ParseInt(text, 10, 32)
	return time.Duration(seconds) * time.Second
}

func networkError(ctx context.Context, host string, err error) error {
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err // the address may hold a signature or a password
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	err = fmt.Errorf("cannot download from %s: %w; check the network, or use a local file", host, err)
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return err
	}
	return transient{error: err}
}

// idleTimeoutBody is a response body whose request is cancelled if the server
// stays silent. A deadline for the whole file would fail on a slow line.
type idleTimeoutBody struct {
	body    io.ReadCloser
	timer   *time.Timer
	timeout time.Duration
	cancel  context.CancelCauseFunc
}

func withIdleTimeout(ctx context.Context, timeout time.Duration) (context.Context, *idleTimeoutBody) {
	ctx, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(timeout, func() { cancel(fmt.Errorf("no answer for %v", timeout)) })
	return ctx, &idleTimeoutBody{timer: timer, timeout: timeout, cancel: cancel}
}

func (w *idleTimeoutBody) Read(p []byte) (int, error) {
	w.timer.Reset(w.timeout)
	return w.body.Read(p)
}

func (w *idleTimeoutBody) Close() error {
	defer w.stop()
	return w.body.Close()
}

func (w *idleTimeoutBody) stop() {
	w.timer.Stop()
	w.cancel(nil)
}
