package payonce

import (
	"cmp"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/google/uuid"
)

const (
	minKeyBits = 2048
	jwtLife    = 25 * time.Second // Finrock wants less than 30
)

// finrockAuth holds Finrock's credentials: a key to sign with, or a fixed token.
type finrockAuth struct {
	apiKey, scheme, token string
	key                   crypto.Signer
}

func newFinrockAuth(cfg FinrockConfig) (*finrockAuth, error) {
	apiKey, err := credential("APIKey", cfg.APIKey)
	err = cmp.Or(err, notNilPointer("PrivateKey", cfg.PrivateKey), exactlyOne("PrivateKey", cfg.PrivateKey != nil, "Token", cfg.Token != ""))
	if err != nil {
		return nil, err
	}
	auth := &finrockAuth{apiKey: apiKey, scheme: cmp.Or(strings.TrimSpace(cfg.AuthScheme), "Token"), key: cfg.PrivateKey}
	if !isName(auth.scheme) {
		return nil, invalidf("AuthScheme: it must be one word, such as Token or Bearer")
	}
	if auth.key == nil {
		auth.token, err = credential("Token", cfg.Token)
		return auth, err
	}
	if public, ok := auth.key.Public().(*rsa.PublicKey); !ok || public.N == nil || public.N.BitLen() < minKeyBits {
		return nil, invalidf("PrivateKey: it must be an RSA key of %d bits or more", minKeyBits)
	}
	return auth, nil
}

type finrockClaims struct {
	jwt.RegisteredClaims
	URI      string `json:"uri"`
	Nonce    string `json:"nonce"`
	BodyHash string `json:"bodyhash,omitempty"`
}

// sign gives one attempt its credentials. Finrock accepts a JWT once.
func (f *finrockAuth) sign(req *http.Request, body []byte, _ string) (err error) {
	token := f.token
	if f.key != nil {
		now := time.Now()
		claims := finrockClaims{URI: req.URL.EscapedPath(), Nonce: uuid.NewString()}
		claims.Subject, claims.IssuedAt, claims.ExpiresAt = f.apiKey, jwt.NewNumericDate(now), jwt.NewNumericDate(now.Add(jwtLife))
		if len(body) > 0 {
			claims.BodyHash = digest(string(body))
		}
		if token, err = jwt.NewWithClaims(rs256{jwt.SigningMethodRS256, f.key}, claims).SignedString(nil); err != nil {
			return fmt.Errorf("signing with PrivateKey: %w", err)
		}
	}
	req.Header.Set("X-Api-Key", f.apiKey)
	req.Header.Set("Authorization", f.scheme+" "+token)
	return nil
}

// rs256 signs with any crypto.Signer, so that the key can stay in an HSM.
type rs256 struct {
	jwt.SigningMethod
	key crypto.Signer
}

func (m rs256) Sign(text string, _ any) ([]byte, error) {
	sum := sha256.Sum256([]byte(text))
	return m.key.Sign(rand.Reader, sum[:], crypto.SHA256)
}
