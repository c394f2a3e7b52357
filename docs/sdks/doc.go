// Package sdks holds the set-up that ../sdks.md gives for each SDK. Its tests run
// the real SDKs through that set-up, against local servers that answer as each service does.
package sdks
