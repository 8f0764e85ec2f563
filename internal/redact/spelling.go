package redact

import (
	"encoding/base64"
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A role is what a key's name says about its value.
type role int

const (
	descriptive role = iota // such as a user or a host
	unknown
	credential
)

var (
	credentialKey  = regexp.MustCompile(`pass|pw|secret|token|key|pin|auth|cred|salt|cert|otp|code|seed`)
	descriptiveKey = regexp.MustCompile(`(user|name|login|role|db|database|schema|namespace|host|server|port|region|zone|bucket|` +
		`type|mode|provider|engine|driver|scheme|protocol|version|env|environment)$`)

	trivial      = regexp.MustCompile(`^(.|true|false)$`)
	ordinaryWord = regexp.MustCompile(`^([A-Za-z][a-z]{0,9}|[0-9]{1,5})$`)
	ordinaryName = regexp.MustCompile(`^[A-Za-z]?[a-z]{0,15}[0-9]{0,5}([-._][a-z]{0,15}[0-9]{0,5}){0,2}$`)
	// The password of a URL, or of a list of settings.
	innerPassword = regexp.MustCompile(`://[^:/@\s]*:([^/\s]+)@|(?i:password|pwd)=([^;&\s]+)`)
)

func roleOf(key string) role {
	key = strings.ToLower(key)
	switch {
	case credentialKey.MatchString(key):
		return credential
	case descriptiveKey.MatchString(key):
		return descriptive
	}
	return unknown
}

// A reach is where in a text a value is recognised.
type reach int

const (
	asWhole reach = iota
	asWord        // not within a name such as orders-app or postgres:16
	asToken       // not among letters or digits, nor within a number such as 127.0.0.1
	anywhere
)

// A value shorter than this is in too many others to be recognised anywhere.
const shortValue = 6

type spelling struct {
	secret
	role       role
	reach      reach
	isOrdinary bool
}

// spellings gives the texts by which s is recognised.
func (s secret) spellings() (all []spelling) {
	texts, role := []string{s.text}, roleOf(s.origin.Key)
	if decoded, err := base64.StdEncoding.DecodeString(s.text); err == nil && (isText(decoded) || len(decoded) >= shortValue) {
		texts = append(texts, string(decoded))
	}
	for _, text := range texts {
		all = append(all, secret{text, s.origin}.spelledAs(role)...)
		for _, match := range innerPassword.FindAllStringSubmatch(text, -1) {
			password := match[1] + match[2]
			unescaped, _ := url.PathUnescape(password)
			all = append(all, secret{password, s.origin}.spelledAs(credential)...)
			all = append(all, secret{unescaped, s.origin}.spelledAs(credential)...)
		}
	}
	return all
}

func (s secret) spelledAs(role role) (all []spelling) {
	trimmed := strings.TrimSpace(s.text)
	if trimmed == "" || s.origin.Key != "" && role != credential && trivial.MatchString(trimmed) {
		return nil
	}
	var texts []string
	for _, text := range slices.Compact([]string{s.text, trimmed}) {
		quoted := strconv.Quote(text)
		asJSON, _ := json.Marshal(text) // a string always marshals
		texts = append(texts, text, quoted[1:len(quoted)-1], string(asJSON[1:len(asJSON)-1]),
			url.QueryEscape(text), url.PathEscape(text), url.User(text).String(), base64.StdEncoding.EncodeToString([]byte(text)))
	}
	slices.Sort(texts)
	for _, text := range slices.Compact(texts) {
		one := spelling{secret{text, s.origin}, role, anywhere, ordinaryWord.MatchString(strings.TrimSpace(text))}
		switch {
		case role == descriptive && ordinaryName.MatchString(strings.TrimSpace(text)):
			one.reach, one.isOrdinary = asWhole, true
		case role != credential && one.isOrdinary:
			one.reach = asWord
		case len(text) < shortValue:
			one.reach = asToken
		}
		all = append(all, one)
	}
	return all
}

func isText(data []byte) bool {
	return utf8.Valid(data) && !strings.ContainsFunc(string(data), func(r rune) bool { return !unicode.IsPrint(r) && !unicode.IsSpace(r) })
}

// index returns where s is in text, at or after from, or -1.
func (s spelling) index(text string, from int) int {
	for {
		i := strings.Index(text[from:], s.text)
		if i < 0 {
			return -1
		}
		if s.standsBetween(text[:from+i], text[from+i+len(s.text):]) {
			return from + i
		}
		from += i + 1
	}
}

func (s spelling) standsBetween(before, after string) bool {
	if s.reach == anywhere {
		return true
	}
	if s.reach == asWhole {
		return strings.TrimSpace(before) == "" && strings.TrimSpace(after) == ""
	}
	// The two bytes on each side, from the nearest on.
	left, right := [2]byte{byteAt(before, len(before)-1), byteAt(before, len(before)-2)}, [2]byte{byteAt(after, 0), byteAt(after, 1)}
	for _, side := range [][2]byte{left, right} {
		inNumber := side[0] == '.' && isDigit(side[1]) && isDigit(s.text[0])
		inName := strings.IndexByte("-._", side[0]) >= 0 && isAlphanumeric(side[1])
		if isAlphanumeric(side[0]) || inNumber || inName && s.reach == asWord {
			return false
		}
	}
	hasTag := right[0] == ':' && isDigit(right[1])
	return !hasTag || s.reach != asWord
}

func byteAt(text string, i int) byte {
	if i < 0 || i >= len(text) {
		return 0
	}
	return text[i]
}

func isDigit(c byte) bool { return c >= '0' && c <= '9' }

func isAlphanumeric(c byte) bool { return isDigit(c) || c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' }
