package clearance

import (
	"errors"
	"net/url"
	"strings"
	"time"
	"unicode"

	"quarantine.example/quarantine/clearance/words"
)

// Model is the policy for the quarantined model. With no URL, a client's own model is used, by sampling.
type Model struct {
	URL      string   `toml:"url"`
	Name     string   `toml:"name"`
	KeyEnv   string   `toml:"key_env"`
	Private  bool     `toml:"private"` // it may be shown private data
	Parallel int      `toml:"parallel"`
	Timeout  Duration `toml:"timeout"` // of one request
}

var defaultModel = Model{Parallel: 4, Timeout: Duration(time.Minute)}

func (m *Model) compile(c *checker) {
	c.require(1 <= m.Parallel && m.Parallel <= 64, "parallel must be from 1 to 64", "model", "parallel")
	c.require(m.Timeout >= Duration(time.Millisecond), `write timeout like "60s"`, "model", "timeout")
	if m.URL == "" {
		c.require(m.Name == "" && m.KeyEnv == "", `give the model's url, such as "http://127.0.0.1:8080/v1"`, "model")
		return
	}
	c.fail(checkModelURL(m.URL), "model", "url")
	c.require(m.Name != "", "give the model's name, as its endpoint knows it", "model", "name")
	c.require(isVariableName(m.KeyEnv),
		`key_env is the name of an environment variable, such as "MODEL_KEY", and not the key itself`,
		"model", "key_env")
}

// isVariableName reports whether name is empty, or could name an environment variable.
func isVariableName(name string) bool {
	notInName := func(r rune) bool { return !isAlnum(r) && r != '_' }
	return !strings.ContainsFunc(name, notInName) && len(name) <= words.MaxName
}

func checkModelURL(address string) error {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return errors.New(`write the model's url like "http://127.0.0.1:8080/v1"`)
	}
	if u.User != nil {
		return errors.New("take the password out of the model's url, and name its variable in key_env")
	}
	return nil
}

// Limits on what the quarantined model is asked.
const (
	MaxQuestionBytes = 4 << 10
	MaxItems         = 1000 // in one call
	// ItemBudget is how many bits the answers about one item may hold.
	ItemBudget = 8
)

// ModelQuestion is what the quarantined model is asked about each item.
type ModelQuestion struct {
	Text   string
	Schema []byte // as its author wrote it, with any descriptions
	Type   *Type  // of that schema
}

// CheckQuestion refuses a question that is empty or too long.
func CheckQuestion(question string) error {
	if strings.TrimFunc(question, unicode.IsSpace) == "" || len(question) > MaxQuestionBytes {
		return words.Of("give a question of at most 4 KiB")
	}
	return nil
}

// ItemsBudget returns how many bits the answers about a source's items may hold together. The agent's own query
// makes the items, and could make one of each letter. So they get at most one bit for each byte of the source.
func ItemsBudget(items, sourceBytes int) float64 {
	return float64(min(ItemBudget*items, max(sourceBytes, Budget)))
}

// Asked is a question that was put to the quarantined model. Its block's span is the model's reply, from which
// a replay starts, or the input if there was none.
type Asked struct {
	Model    string `json:"model"`
	Question Digest `json:"question"` // of the payload that holds it, with its schema
	Input    Span   `json:"input"`
	Cached   bool   `json:"cached,omitzero"`
	Failure  string `json:"failure,omitzero"` // in the host's words
}

// ListOutline returns the outline of an array of n fields.
func ListOutline(n int) Outline {
	o := Outline{skeleton: []byte("[" + strings.Repeat(",", max(n-1, 0)) + "]")}
	for i := range n {
		o.Fields = append(o.Fields, Field{At: 1 + i})
	}
	return o
}
