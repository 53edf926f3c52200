package main

import (
	"crypto"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/golang-jwt/jwt/v5"
)

// credentials say where the providers are, and how to pay there.
type credentials struct {
	knotURL, knotToken, solanaRPC string
	finrockURL, finrockAPIKey     string
	finrockKey                    crypto.Signer
}

// credentialsFromEnv requires the URLs too: an empty BaseURL would mean the real provider.
func credentialsFromEnv() (c credentials, err error) {
	need := func(name string) string {
		value, missing := requireEnv(name)
		err = errors.Join(err, missing)
		return value
	}
	c.knotURL, c.knotToken, c.solanaRPC = need("PAYONCE_KNOT_URL"), need("PAYONCE_KNOT_TOKEN"), need("PAYONCE_SOLANA_RPC")
	c.finrockURL, c.finrockAPIKey = need("PAYONCE_FINROCK_URL"), need("PAYONCE_FINROCK_API_KEY")
	pem := need("PAYONCE_FINROCK_PRIVATE_KEY")
	if err != nil {
		return credentials{}, err
	}
	if c.finrockKey, err = jwt.ParseRSAPrivateKeyFromPEM([]byte(pem)); err != nil {
		return credentials{}, errors.New("PAYONCE_FINROCK_PRIVATE_KEY is not an RSA private key in PEM")
	}
	return c, nil
}

func requireEnv(name string) (string, error) {
	if value := strings.TrimSpace(os.Getenv(name)); value != "" {
		return value, nil
	}
	return "", fmt.Errorf("%s is not set", name)
}
