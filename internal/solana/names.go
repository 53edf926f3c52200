package solana

import (
	"errors"
	"path"
	"strings"

	"github.com/payonce/payonce/internal/text"
)

// checkNames refuses what a node gives as an address, if it is not safe to show. Errors and reports repeat addresses as they are.
func checkNames(addresses ...string) error {
	for _, address := range addresses {
		if text.Printable(address) != address {
			return errors.New("it has an address that is not printable text")
		}
	}
	return nil
}

func (t *Transaction) checkNames() error {
	for _, b := range t.Balances {
		if err := checkNames(b.Account, b.Mint, b.OwnerBefore, b.OwnerAfter); err != nil {
			return err
		}
	}
	return nil
}

// SignatureInURL returns the signature in an [ExplorerURL], or "".
func SignatureInURL(link string) string {
	link, _, _ = strings.Cut(link, "?")
	if signature := path.Base(link); IsSignature(signature) {
		return signature
	}
	return ""
}
