package solana

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// parallelReads is how many calls one split read makes at once.
const parallelReads = 8

// A State is some accounts as they were in one slot. [Node.SplitAccounts] may add others from later slots.
type State struct {
	Slot     uint64
	Time     time.Time     // the chain's clock in that slot; zero if the node does not show it
	Lag      time.Duration // how far that was behind our clock when the reply came
	Accounts map[string]Account

	slots map[string]uint64 // of the accounts that other calls have read
}

// SlotOf returns the slot in which an account was read.
func (s State) SlotOf(address string) uint64 { return max(s.Slot, s.slots[address]) }

// Accounts reads a few addresses and the chain's clock in one call, from a node that has reached
// the given slot. A node need not take more than three: see [ErrTooMany].
func (n Node) Accounts(ctx context.Context, commitment Commitment, reached uint64, addresses ...string) (State, error) {
	return n.SplitAccounts(ctx, commitment, reached, addresses, nil)
}

// SplitAccounts is [Node.Accounts] for the addresses that must be read together, and also reads any
// number of others. Those that the node does not take in the same call are from that slot or a later one.
func (n Node) SplitAccounts(ctx context.Context, commitment Commitment, reached uint64, together, others []string) (State, error) {
	others = slices.DeleteFunc(slices.Clone(others), func(address string) bool { return slices.Contains(together, address) })
	for {
		room := n.addresses.get() - len(together) - 1 // The clock takes a place.
		if room < 0 {
			return State{}, fmt.Errorf("getMultipleAccounts: %w", ErrTooMany)
		}
		first, rest := others[:min(room, len(others))], others[min(room, len(others)):]
		asked := slices.Concat(together, first, []string{clockSysvar})
		state, err := n.readAccounts(ctx, commitment, reached, asked)
		if n.addresses.lowerAfter(err, len(asked)) {
			continue
		}
		if err == nil && len(rest) > 0 {
			err = n.addAccounts(ctx, commitment, &state, rest)
		}
		return state, err
	}
}

// addAccounts adds accounts to a state, from a node that has reached its slot.
func (n Node) addAccounts(ctx context.Context, commitment Commitment, state *State, addresses []string) error {
	state.slots = map[string]uint64{}
	for len(addresses) > 0 {
		var mu sync.Mutex
		var refused []string
		group, running := errgroup.WithContext(ctx)
		group.SetLimit(parallelReads)
		for asked := range slices.Chunk(addresses, n.addresses.get()) {
			group.Go(func() error {
				part, err := n.readAccounts(running, commitment, state.Slot, asked)
				mu.Lock()
				defer mu.Unlock()
				if n.addresses.lowerAfter(err, len(asked)) {
					refused = append(refused, asked...)
					return nil
				}
				maps.Copy(state.Accounts, part.Accounts)
				for address := range part.Accounts {
					state.slots[address] = part.Slot
				}
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
		addresses = refused
	}
	return nil
}

// readAccounts makes one call. The state has a time only if the clock is among the addresses.
func (n Node) readAccounts(ctx context.Context, commitment Commitment, reached uint64, addresses []string) (state State, err error) {
	type result struct {
		Context struct{ Slot uint64 }
		Value   []*accountReply
	}
	_, err = ask(ctx, n, func(r *result) (err error) {
		if r == nil || len(r.Value) != len(addresses) || r.Context.Slot == 0 {
			return errIncomplete
		}
		if r.Context.Slot < reached {
			return ErrBehind
		}
		state = State{Slot: r.Context.Slot, Accounts: make(map[string]Account, len(addresses))}
		for i, address := range addresses {
			if address == clockSysvar {
				state.Time = timeOf(r.Value[i].parsed().Info.UnixTimestamp)
			}
			if state.Accounts[address], err = readAccount(r.Value[i], address); err != nil {
				return err
			}
		}
		return nil
	}, "getMultipleAccounts", addresses, options{Commitment: commitment, MinContextSlot: reached, Encoding: "jsonParsed"})
	if err == nil && !state.Time.IsZero() {
		state.Lag = time.Since(state.Time)
		n.lags.note(commitment, state.Lag)
	}
	return state, err
}

// readAccount reads an account, whether or not the node has parsed it.
func readAccount(reply *accountReply, address string) (Account, error) {
	if account, ok := reply.readUnparsedToken(address); ok {
		return account, nil
	}
	account, err := reply.read(address)
	if err != nil {
		return Account{}, err
	}
	return account, checkNames(account.Address, account.Program, account.Mint, account.Owner)
}

const listTokenAccounts = "getTokenAccountsByOwner"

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
		r, err := value(ctx, n, func(r result) bool { return r.Value != nil }, listTokenAccounts,
			owner, filter{program}, options{Commitment: Finalized, Encoding: "jsonParsed"})
		if err != nil {
			return nil, err
		}
		for _, v := range r.Value {
			account, err := readAccount(v.Account, v.Pubkey)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", listTokenAccounts, err)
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
