package sandbox

import (
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

const (
	sessionSecret = "the sandbox's tokens are good for nothing else"
)

// Why a token is refused.
const (
	tokenMissing    = "Missing or invalid Authorization header"
	tokenExpired    = "Token expired"
	tokenInvalid    = "Invalid token"
	tokenUnverified = "Token verification failed"
	agentUnknown    = "Agent not found"
)

const agentEmail = "payouts@example.com"

// sessionClaims are those of Knot's token, which has no sub.
type sessionClaims struct {
	AgentID  string `json:"agentId"`
	Email    string `json:"email"`
	SubOrgID string `json:"subOrgId"`
	jwt.RegisteredClaims
}

func (k *Knot) agentID() string { return newUUID("agent " + k.box.config.wallet) }

// NewToken returns a new session token, as signing in again does. A test that
// sleeps for more than 7 days needs one. It does not change [Knot.Token].
func (k *Knot) NewToken() string {
	k.box.lock()
	defer k.box.unlock()
	return k.issueToken()
}

func (k *Knot) issueToken() string {
	sessionLife := time.Duration(k.policy.SessionExpirationHours) * time.Hour
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, sessionClaims{
		AgentID:  k.agentID(),
		Email:    agentEmail,
		SubOrgID: newUUID("organization " + k.box.config.wallet),
		RegisteredClaims: jwt.RegisteredClaims{
			IssuedAt:  jwt.NewNumericDate(k.box.now),
			ExpiresAt: jwt.NewNumericDate(k.box.now.Add(sessionLife)),
		},
	}).SignedString([]byte(sessionSecret))
	if err != nil {
		panic(err)
	}
	return token
}

// authenticate returns why the call's token is refused, or "".
func (k *Knot) authenticate(c *call) string {
	token, ok := strings.CutPrefix(c.header.Get("Authorization"), "Bearer ")
	if !ok {
		return tokenMissing
	}
	var claims sessionClaims
	_, err := jwt.ParseWithClaims(token, &claims,
		func(*jwt.Token) (any, error) { return []byte(sessionSecret), nil },
		jwt.WithTimeFunc(func() time.Time { return k.box.now }))
	switch {
	case errors.Is(err, jwt.ErrTokenExpired):
		return tokenExpired
	case err != nil:
		return tokenInvalid
	case claims.AgentID != k.agentID():
		return agentUnknown
	}
	return ""
}

func (k *Knot) refresh(c *call) *result {
	switch k.authenticate(c) {
	case "":
		return success("Session refreshed successfully.", object{
			"sessionToken": k.issueToken(), "solanaAddress": k.box.config.wallet, "email": agentEmail,
		})
	case tokenMissing:
		return failure(http.StatusUnauthorized, "", "No token provided.")
	case agentUnknown:
		return failure(http.StatusUnauthorized, "", "Agent not found.")
	}
	return failure(http.StatusUnauthorized, "", "Token expired or invalid. Please sign in again.")
}
