package solana

import (
	"context"
	"errors"
	"slices"
	"time"
)

// A State is some accounts as they were in one slot.
type State struct {
	Slot     uint64
	Time     time.Time // the chain's clock in that slot; zero if the node does not show it
	Accounts map[string]Account
}

// Accounts reads up to [MaxAccounts] addresses and the chain's clock, from a node that has reached the given slot.
func (n Node) Accounts(ctx context.Context, commitment Commitment, reached uint64, addresses ...string) (state State, err error) {
	type result struct {
		Context struct{ Slot uint64 }
		Value   []*accountReply
	}
	asked := append(slices.Clip(addresses), clockSysvar)
	_, err = ask(ctx, n, func(r *result) (err error) {
		if r == nil || len(r.Value) != len(asked) || r.Context.Slot == 0 {
			return errIncomplete
		}
		if r.Context.Slot < reached {
			return errors.New("the node has not reached the slot that was asked for")
		}
		state = State{Slot: r.Context.Slot, Accounts: make(map[string]Account, len(addresses))}
		for i, address := range addresses {
			if state.Accounts[address], err = r.Value[i].read(address); err != nil {
				return err
			}
		}
		state.Time = timeOf(r.Value[len(addresses)].parsed().Info.UnixTimestamp)
		return nil
	}, "getMultipleAccounts", asked, options{Commitment: commitment, MinContextSlot: reached, Encoding: "jsonParsed"})
	return state, err
}

// TokenAccounts returns every token account that owner has, under both token programs.
func (n Node) TokenAccounts(ctx context.Context, owner string) (accounts []Account, err error) {
	type result struct {
		Value []struct {
			Pubkey  string
			Account *accountReply
		}
	}
	type filter struct {
		ProgramID string `json:"programId"`
	}
	for _, program := range []string{TokenProgram, Token2022Program} {
		r, err := value(ctx, n, func(r result) bool { return r.Value != nil }, "getTokenAccountsByOwner",
			owner, filter{program}, options{Commitment: Finalized, Encoding: "jsonParsed"})
		if err != nil {
			return nil, err
		}
		for _, v := range r.Value {
			account, err := v.Account.read(v.Pubkey)
			if err != nil {
				return nil, err
			}
			accounts = append(accounts, account)
		}
	}
	return accounts, nil
}

// RentMinimum returns the lamports that an account with size bytes of data must keep.
func (n Node) RentMinimum(ctx context.Context, size uint64) (uint64, error) {
	return value(ctx, n, func(uint64) bool { return true }, "getMinimumBalanceForRentExemption", size)
}
