package solana

import (
	"context"
	"encoding/json"
	"errors"
	"math/big"
	"slices"
	"strconv"
	"time"
)

// Native stands for SOL itself where a mint is wanted.
const Native = "SOL"

// NativeDecimals are those of SOL, whose base unit is the lamport.
const NativeDecimals = 9

// ExplorerURL returns a link to a transaction on a cluster.
func ExplorerURL(cluster, signature string) string {
	link := "https://solscan.io/tx/" + signature
	if cluster == "devnet" {
		link += "?cluster=devnet"
	}
	return link
}

// A Transaction is what a transaction did. It is finalized, unless it was read for an [Entry] that is Unfinal.
type Transaction struct {
	Signature string
	Slot      uint64
	Time      time.Time // of its block; zero if the node does not show it
	Failed    bool
	Fee       uint64 // in lamports, paid by the first signer
	Signers   []string
	// Changes are by owner. A transaction that failed has none.
	Changes []Change
	// Balances are by account. Every account that it names has one of SOL.
	Balances []Balance
	// EndsWithRepeat says that its last two instructions call one program with the same accounts.
	EndsWithRepeat bool
}

// A Balance is what one account held of one asset before and after a transaction, in base units.
type Balance struct {
	Account, Mint string
	Before, After uint64

	// These are set only for a token. An owner is empty where the account does not exist, or the node does not name it.
	Decimals                int32
	OwnerBefore, OwnerAfter string
}

// Change returns what the account gained, which is negative for a loss.
func (b Balance) Change() *big.Int {
	after := new(big.Int).SetUint64(b.After)
	return after.Sub(after, new(big.Int).SetUint64(b.Before))
}

// Balance returns an account's balance of mint. It reports false if the transaction shows none.
func (t *Transaction) Balance(account, mint string) (Balance, bool) {
	for _, b := range t.Balances {
		if b.Account == account && b.Mint == mint {
			return b, true
		}
	}
	return Balance{}, false
}

// Touches reports whether the transaction names an account.
func (t *Transaction) Touches(account string) bool {
	_, ok := t.Balance(account, Native)
	return ok
}

// A Change is what one owner gained or lost of one asset, in base units.
// Owner is empty where the node does not name it.
type Change struct {
	Owner, Mint string
	Units       *big.Int
}

// SignedBy reports whether address is among the signers.
func (t *Transaction) SignedBy(address string) bool { return slices.Contains(t.Signers, address) }

// Received returns what owner gained of mint, which is negative for a loss.
func (t *Transaction) Received(owner, mint string) *big.Int {
	for _, c := range t.Changes {
		if c.Owner == owner && c.Mint == mint {
			return c.Units
		}
	}
	return new(big.Int)
}

// Pays reports whether owner gained anything.
func (t *Transaction) Pays(owner string) bool {
	return slices.ContainsFunc(t.Changes, func(c Change) bool { return c.Owner == owner && c.Units.Sign() > 0 })
}

// Transaction returns a finalized transaction, or nil if the node shows none.
// Nil does not mean that there is none.
func (n Node) Transaction(ctx context.Context, signature string) (*Transaction, error) {
	return n.transactionAt(ctx, Finalized, signature)
}

func (n Node) transactionAt(ctx context.Context, commitment Commitment, signature string) (tx *Transaction, err error) {
	_, err = ask(ctx, n, func(reply *transactionReply) (err error) {
		if tx = nil; reply != nil {
			tx, err = reply.read(signature)
		}
		return err
	}, "getTransaction", signature, options{Commitment: commitment, Encoding: "json", MaxVersion: 1})
	return tx, err
}

type transactionReply struct {
	Slot      uint64
	BlockTime int64
	Meta      *struct {
		Fee                                 uint64
		Err                                 json.RawMessage
		PreBalances, PostBalances           []uint64
		PreTokenBalances, PostTokenBalances []tokenBalance
		LoadedAddresses                     struct{ Writable, Readonly []string }
	}
	Transaction struct {
		Signatures []string
		Message    struct {
			AccountKeys  []string
			Instructions []instruction
			Header       struct{ NumRequiredSignatures int }
		}
	}
}

type instruction struct {
	ProgramIDIndex int
	Accounts       []int
}

func endsWithRepeat(instructions []instruction) bool {
	n := len(instructions)
	if n < 2 {
		return false
	}
	a, b := instructions[n-2], instructions[n-1]
	return a.ProgramIDIndex == b.ProgramIDIndex && slices.Equal(a.Accounts, b.Accounts)
}

type tokenBalance struct {
	AccountIndex  int
	Mint, Owner   string
	UITokenAmount struct {
		Amount   string
		Decimals uint8
	}
}

// failed reads an "err" field, which must be present.
func failed(err json.RawMessage) bool { return string(err) != "null" }

func (r *transactionReply) read(signature string) (*Transaction, error) {
	meta, message := r.Meta, r.Transaction.Message
	signers := message.Header.NumRequiredSignatures
	switch {
	case meta == nil || meta.Err == nil || signers < 1 || signers > len(message.AccountKeys):
		return nil, errIncomplete
	case !slices.Contains(r.Transaction.Signatures, signature):
		return nil, errors.New("it is another transaction than was asked for")
	}
	tx := &Transaction{
		Signature: signature,
		Slot:      r.Slot,
		Time:      timeOf(r.BlockTime),
		Failed:    failed(meta.Err),
		Fee:       meta.Fee,
		Signers:   slices.Clone(message.AccountKeys[:signers]),

		EndsWithRepeat: endsWithRepeat(message.Instructions),
	}
	err := r.readBalances(tx)
	if tx.Failed { // It paid nobody, even if its balances cannot be read.
		tx.Changes = nil
		return tx, nil
	}
	if err != nil {
		return nil, err
	}
	return tx, nil
}

// readBalances sets the Balances and Changes of tx.
func (r *transactionReply) readBalances(tx *Transaction) error {
	meta := r.Meta
	accounts := slices.Concat(r.Transaction.Message.AccountKeys, meta.LoadedAddresses.Writable, meta.LoadedAddresses.Readonly)
	if len(meta.PreBalances) != len(accounts) || len(meta.PostBalances) != len(accounts) {
		return errors.New("its accounts and balances differ in number")
	}
	// Without the lists, a token payment would read as no payment.
	if (meta.PreTokenBalances == nil || meta.PostTokenBalances == nil) && slices.ContainsFunc(accounts, isTokenProgram) {
		return errors.New("it calls a token program, and has no token balances")
	}

	for i, account := range accounts {
		b := Balance{Account: account, Mint: Native, Before: meta.PreBalances[i], After: meta.PostBalances[i]}
		if tx.Balances = append(tx.Balances, b); b.Before != b.After {
			tx.addChange(account, Native, b.Change())
		}
	}
	// An account that is new has no entry before, and one that is closed has none after.
	for i, token := range slices.Concat(meta.PreTokenBalances, meta.PostTokenBalances) {
		units, err := strconv.ParseUint(token.UITokenAmount.Amount, 10, 64)
		if err != nil || token.Mint == "" || token.Mint == Native || token.AccountIndex < 0 || token.AccountIndex >= len(accounts) {
			return errors.New("it has a token balance that cannot be read")
		}
		b := tx.tokenBalance(accounts[token.AccountIndex], token.Mint)
		b.Decimals = int32(token.UITokenAmount.Decimals)
		change := new(big.Int).SetUint64(units)
		if i < len(meta.PreTokenBalances) {
			b.Before = units
			b.OwnerBefore = token.Owner
			change.Neg(change)
		} else {
			b.After = units
			b.OwnerAfter = token.Owner
		}
		tx.addChange(token.Owner, token.Mint, change)
	}
	// Accounts with no owner may have paid each other, so they count even if they cancel out.
	tx.Changes = slices.DeleteFunc(tx.Changes, func(c Change) bool { return c.Units.Sign() == 0 && c.Owner != "" })
	return nil
}

// tokenBalance returns the entry of Balances for a token account, and adds one if there is none.
func (t *Transaction) tokenBalance(account, mint string) *Balance {
	i := slices.IndexFunc(t.Balances, func(b Balance) bool { return b.Account == account && b.Mint == mint })
	if i < 0 {
		i = len(t.Balances)
		t.Balances = append(t.Balances, Balance{Account: account, Mint: mint})
	}
	return &t.Balances[i]
}

func (t *Transaction) addChange(owner, mint string, units *big.Int) {
	if i := slices.IndexFunc(t.Changes, func(c Change) bool { return c.Owner == owner && c.Mint == mint }); i >= 0 {
		t.Changes[i].Units.Add(t.Changes[i].Units, units)
	} else {
		t.Changes = append(t.Changes, Change{owner, mint, units})
	}
}

// Obscure reports whether the transaction has a token account whose owner the node does not name.
func (t *Transaction) Obscure() bool {
	return slices.ContainsFunc(t.Changes, func(c Change) bool { return c.Owner == "" })
}
