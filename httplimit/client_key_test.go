package httplimit_test

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drip/drip/httplimit"
)

// clients has each key, with the other ways of writing that client.
var clients = map[string][]string{
	"203.0.113.7": {
		"203.0.113.7:51234", " 203.0.113.7\r\n", `"203.0.113.7:_hidden"`, "198.51.100.1, 203.0.113.7", "forged,203.0.113.7:1",
		"::ffff:203.0.113.7", "[::FFFF:cb00:7107]:443", "::203.0.113.7", "::ffff:0:203.0.113.7", "64:ff9b::203.0.113.7",
		"203.0.113.7, ", `for="203.0.113.7:51234"`, "for=198.51.100.1, proto=https; For=203.0.113.7;by=192.0.2.1",
		"2002:cb00:7107:9::1", "2001:0:c000:201:8000:63bf:34ff:8ef8",
	},
	"203.0.113.8":          {"::ffff:203.0.113.8", "::203.0.113.8", "[64:ff9b::cb00:7108%eth0]:1", "2001:0:c000:201:8000:63bf:34ff:8ef7"},
	"64:ff9b:1::cb00:7107": {"[64:ff9b:1::203.0.113.7]:80"},
	"64:ff9b:1::cb00:7108": {"64:FF9B:1::203.0.113.8"},
	"2001:db8::/64":        {"2001:db8::1", "[2001:db8::1]:443", "[2001:DB8::2]", `"[2001:db8::ffff:1]:443"`, `for="[2001:db8::1]:443"`},
	"2001:db8:0:1::/64":    {"2001:db8:0:1::1"},
	"fe80::/64":            {"fe80::1%eth0", "[fe80::2%eth1]:1"},
	"::/64":                {"::1", "[::1]:80"},
	"unknown":              {" unknown ", "198.51.100.1, unknown", "forged,unknown"},
	"Tenant:A":             nil,
	"":                     {" "},
}

func TestClientKeyIsOneKeyForEachClient(t *testing.T) {
	for want, spellings := range clients {
		for _, addr := range append(spellings, want) {
			assert.Equal(t, want, httplimit.ClientKey(addr), addr)
		}
	}
}

func FuzzClientKey(f *testing.F) {
	for _, spellings := range clients {
		for _, addr := range spellings {
			f.Add(addr)
		}
	}
	f.Fuzz(func(t *testing.T, addr string) {
		key := httplimit.ClientKey(addr)
		require.Equal(t, key, httplimit.ClientKey(key))
		if ip, err := netip.ParseAddr(addr); err == nil && ip.Zone() == "" {
			require.Equal(t, key, httplimit.ClientKey("192.0.2.1, "+netip.AddrPortFrom(ip, 443).String()))
		}
	})
}
