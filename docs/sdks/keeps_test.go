package sdks

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/google/go-github/v93/github"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/webhooks"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// An sdk makes one call to url, with or without the recipe. If trust is nil, it has its
// default client. Otherwise it has one with those TLS settings.
type sdk func(t *testing.T, url string, trust *tls.Config, limited bool) error

// ownClient is a program's own client, with a CA and a policy of following no redirect.
func ownClient(trust *tls.Config) *http.Client {
	return &http.Client{
		Transport:     &http.Transport{TLSClientConfig: trust},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

var sdks = map[string]sdk{
	"AWS": func(t *testing.T, url string, trust *tls.Config, limited bool) (err error) {
		cfg := awsConfig(url)
		if trust != nil { // as the SDK does for AWS_CA_BUNDLE
			cfg.HTTPClient = awshttp.NewBuildableClient().WithTransportOptions(func(tr *http.Transport) { tr.TLSClientConfig = trust })
		}
		cfg.RetryMaxAttempts = 1
		client := sqs.NewFromConfig(cfg)
		if limited {
			client, err = limitedSQS(cfg)
			require.NoError(t, err)
		}
		_, err = client.DeleteMessage(t.Context(), &sqs.DeleteMessageInput{QueueUrl: new(url + "1/q"), ReceiptHandle: new("r")})
		return err
	},
	"Azure": func(t *testing.T, url string, trust *tls.Config, limited bool) error {
		var options policy.ClientOptions
		if trust != nil {
			options.Transport = ownClient(trust)
		}
		if limited {
			require.NoError(t, limitAzure(&options))
		}
		req, err := runtime.NewRequest(t.Context(), http.MethodDelete, url)
		require.NoError(t, err)
		req.Raw().Header.Set("Authorization", "Bearer dummy")
		resp, err := runtime.NewPipeline("test", "v0.0.0", runtime.PipelineOptions{}, &options).Do(req)
		if err == nil && !runtime.HasStatusCode(resp, http.StatusOK) {
			return runtime.NewResponseError(resp)
		}
		return err
	},
	"GitHub": func(t *testing.T, url string, trust *tls.Config, limited bool) (err error) {
		own := &http.Client{}
		if trust != nil {
			own = ownClient(trust)
		}
		options := []github.ClientOptionsFunc{github.WithHTTPClient(own)}
		if limited {
			options, err = gitHubOptions(*own)
			require.NoError(t, err)
		}
		client, err := github.NewClient(append(options, github.WithURLs(&url, &url), github.WithAuthToken("dummy"))...)
		require.NoError(t, err)
		_, err = client.Repositories.Delete(t.Context(), "o", "r")
		return err
	},
	"OpenAI": func(t *testing.T, url string, trust *tls.Config, limited bool) error {
		options := []option.RequestOption{option.WithBaseURL(url), option.WithAPIKey("dummy")}
		if trust != nil {
			options = append(options, option.WithHTTPClient(ownClient(trust)))
		}
		if limited {
			more, err := openAIOptions()
			require.NoError(t, err)
			options = append(options, more...)
		}
		service := webhooks.NewWebhookService(append(options, option.WithMaxRetries(0))...)
		_, err := service.New(t.Context(), webhooks.WebhookNewParams{Name: "n"})
		return err
	},
}

// An outcome is what a call returned, and what reached the two servers.
type outcome struct {
	failed bool
	seen   []string
}

// redirected makes a call to a server that answers with status, and names a second server.
func redirected(t *testing.T, call sdk, status int, withCA, limited bool) outcome {
	var (
		mu   sync.Mutex
		seen []string
	)
	start := func(name string, status int, location string) *httptest.Server {
		s := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			mu.Lock()
			defer mu.Unlock()
			seen = append(seen, fmt.Sprintf("%s %s signed=%t token=%q",
				name, req.Method, req.Header.Get("Authorization") != "", req.Header.Get("X-Amz-Security-Token")))
			reply(w, status, `{}`, "Location", location)
		}))
		if t.Cleanup(s.Close); withCA {
			s.StartTLS()
		} else {
			s.Start()
		}
		return s
	}
	first := start("first", status, start("second", http.StatusOK, "").URL)
	var trust *tls.Config
	if withCA {
		trust = first.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
	}
	err := call(t, first.URL+"/", trust, limited)
	mu.Lock()
	defer mu.Unlock()
	return outcome{err != nil, seen}
}

func TestEveryRecipeKeepsItsSDKsRedirectPolicyAndTLSSettings(t *testing.T) {
	for name, call := range sdks {
		for _, status := range []int{200, 301, 302, 303, 307, 308} {
			for _, withCA := range []bool{false, true} {
				t.Run(fmt.Sprintf("%s %d CA=%t", name, status, withCA), func(t *testing.T) {
					plain := redirected(t, call, status, withCA, false)
					require.NotEmpty(t, plain.seen)
					assert.False(t, status == 200 && plain.failed)
					assert.Equal(t, plain, redirected(t, call, status, withCA, true))
				})
			}
		}
	}
}

func TestAWSFailsOnA302AndItsSessionTokenGoesNoFurther(t *testing.T) {
	assert.Equal(t, outcome{true, []string{`first POST signed=true token="session"`}}, redirected(t, sdks["AWS"], 302, false, true))
}
