package httplimit

import (
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"
)

// gitHubWait is what GitHub's manual asks for after a secondary limit that names no wait.
const gitHubWait = time.Minute

// throttlingCodes are the error codes with which vendors say "slow down".
var throttlingCodes = []string{
	// AWS: those that its own SDK takes for throttling.
	"BandwidthLimitExceeded", "EC2ThrottledException", "LimitExceededException", "PriorRequestNotComplete",
	"ProvisionedThroughputExceededException", "RequestLimitExceeded", "RequestThrottled", "RequestThrottledException",
	"SlowDown", "ThrottledException", "Throttling", "ThrottlingException", "TooManyRequestsException",
	"TransactionInProgressException",
	// Google.
	"RATE_LIMIT_EXCEEDED", "rateLimitExceeded", "sharingRateLimitExceeded", "userRateLimitExceeded",
}

var xmlCode = regexp.MustCompile(`(?s)^\s*<.*?<Code>([\w.]+)</Code>`)

// A vendorError is what a response says in the error formats of AWS, GitHub, Google and
// OpenAI. Only their own fields are read, since a message may quote the caller's input.
type vendorError struct {
	codes   []string
	message string
}

// hasVendorErrors reports whether a vendor's error can change what this status means.
func hasVendorErrors(status int) bool {
	return status == http.StatusBadRequest || status == http.StatusForbidden ||
		status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable
}

// vendorTypes matches the media types of vendors' errors. AWS has its own for JSON.
var vendorTypes = regexp.MustCompile(`(?i)^\s*\w+/(json|xml|x-amz-json-[\d.]+|[\w.-]+\+json)\s*(;|$)`)

// worthReading reports whether resp's body may be a vendor's error, which is short and is JSON or XML.
func worthReading(resp *http.Response) bool {
	if !hasVendorErrors(resp.StatusCode) || resp.ContentLength > maxPeek {
		return false
	}
	kind := resp.Header.Get("Content-Type")
	if kind == "" || strings.HasPrefix(kind, "text/plain") { // what a server sends when nobody has set the type
		return resp.ContentLength >= 0
	}
	return vendorTypes.MatchString(kind)
}

func readVendorError(resp *http.Response, body []byte) vendorError {
	if !hasVendorErrors(resp.StatusCode) {
		return vendorError{}
	}
	var fields struct {
		Type    string `json:"__type"` // AWS
		Code    string // AWS
		Message string // GitHub
		Error   struct {
			Code, Type      string                    // OpenAI
			Errors, Details []struct{ Reason string } // Google
		}
	}
	_ = json.Unmarshal(body, &fields) // what is not JSON, or has another type, leaves its fields empty
	codes := []string{
		awsCode(resp.Header.Get("X-Amzn-Errortype")), awsCode(fields.Type), awsCode(fields.Code),
		fields.Error.Code, fields.Error.Type,
	}
	for _, e := range slices.Concat(fields.Error.Errors, fields.Error.Details) {
		codes = append(codes, e.Reason)
	}
	if match := xmlCode.FindSubmatch(body); match != nil {
		codes = append(codes, string(match[1]))
	}
	return vendorError{codes, fields.Message}
}

// awsCode takes the code out of "namespace#Code:address", whose ends are optional.
func awsCode(text string) string {
	text, _, _ = strings.Cut(text, ":")
	return text[strings.LastIndex(text, "#")+1:]
}

func (e vendorError) throttled() bool {
	return e.secondaryLimit() || slices.ContainsFunc(e.codes, func(code string) bool { return slices.Contains(throttlingCodes, code) })
}

// secondaryLimit reports whether e is GitHub's secondary rate limit, which has no code.
func (e vendorError) secondaryLimit() bool {
	return strings.Contains(e.message, "secondary rate limit")
}

// outOfCredit reports whether e is OpenAI's 429 for an unpaid account, which no wait clears.
func (e vendorError) outOfCredit() bool { return slices.Contains(e.codes, "insufficient_quota") }
