package main

import (
	"crypto/x509"
	"encoding/pem"
	"strings"
	"testing"

	"github.com/payonce/payonce/sandbox"
)

// sandboxEnv points the service at box, and returns the names that it set.
func sandboxEnv(t *testing.T, box *sandbox.Sandbox) (names []string) {
	t.Helper()
	key, err := x509.MarshalPKCS8PrivateKey(box.Finrock.PrivateKey())
	if err != nil {
		t.Fatal(err)
	}
	for name, value := range map[string]string{
		"PAYONCE_KNOT_URL": box.Knot.URL, "PAYONCE_KNOT_TOKEN": box.Knot.Token, "PAYONCE_SOLANA_RPC": box.Solana.URL,
		"PAYONCE_FINROCK_URL": box.Finrock.URL, "PAYONCE_FINROCK_API_KEY": box.Finrock.APIKey,
		"PAYONCE_FINROCK_PRIVATE_KEY": string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
	} {
		t.Setenv(name, value)
		names = append(names, name)
	}
	return names
}

func TestNoVariableHasADefault(t *testing.T) {
	for _, name := range sandboxEnv(t, sandbox.New()) {
		t.Run(name, func(t *testing.T) {
			t.Setenv(name, " \n")
			if _, err := credentialsFromEnv(); err == nil || err.Error() != name+" is not set" {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestABadKeyIsNamedAndNotShown(t *testing.T) {
	sandboxEnv(t, sandbox.New())
	t.Setenv("PAYONCE_FINROCK_PRIVATE_KEY", "hunter2")
	_, err := credentialsFromEnv()
	if err == nil || !strings.Contains(err.Error(), "PAYONCE_FINROCK_PRIVATE_KEY") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}
