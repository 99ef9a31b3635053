package secrets

import "bytes"

// placeholderWords are in small letters. A random token holds one hardly ever.
var placeholderWords = []string{
	"example", "placeholder", "redacted", "xxxxxxxx", "changeme", "replace", "yourtoken", "yourapi",
	"your_api", "your-api", "your_token", "your-token", "your_key", "your-key", "your_secret", "your-secret",
	"00000000",
}

// documented is how the bodies start of the samples that GitHub, Stripe and Slack print in their manuals.
var documented = []string{
	"16C7e42F292c6912E771", "1B4a2e77838347a7E420", "4eC39HqLyjWDarjt", "BQokikJOvBiI2HlW",
}

// isPlaceholder reports whether the body of a token was plainly written by hand.
func isPlaceholder(body []byte) bool {
	for _, start := range documented {
		if bytes.HasPrefix(body, []byte(start)) {
			return true
		}
	}
	small := bytes.ToLower(body)
	for _, word := range placeholderWords {
		if bytes.Contains(small, []byte(word)) {
			return true
		}
	}
	// Most of its characters repeat the one before, or count on from it.
	predictable := 0
	for i := 1; i < len(small); i++ {
		if small[i]-small[i-1] <= 1 {
			predictable++
		}
	}
	return 4*predictable >= 3*len(small)
}
