package sandbox_test

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/payonce/payonce/sandbox"
)

func TestALimitOnAddresses(t *testing.T) {
	for _, tt := range []struct {
		limit, status int
		refusal       sandbox.NodeFault
		code          string
	}{
		{5, 413, sandbox.NodeError(-32615).WithStatus(413), "-32615"},
		{10, 403, sandbox.NodeError(-32602).WithStatus(403), "-32602"},
	} {
		bubble(t, func(u *user) {
			read := func(n int) response {
				addresses, _ := json.Marshal(slices.Repeat([]string{alice}, n))
				return u.rpc("getMultipleAccounts", `%s,{"encoding":"jsonParsed"}`, addresses)
			}
			u.box.Solana.LimitAddresses(tt.limit, tt.refusal)
			u.want(read(tt.limit), 200, "error", "absent")
			u.want(read(tt.limit+1), tt.status, "error.code", tt.code, "id", "7")
			u.box.Solana.LimitAddresses(0, sandbox.NodeOK)
			u.want(read(100), 200, "result.value.#", "100")
			if n := u.box.Solana.Refusals(); n != 1 {
				u.Errorf("%d refusals", n)
			}
		})
	}
}

func TestARateLimitForEachMethod(t *testing.T) {
	bubble(t, func(u *user) {
		node := u.box.Solana
		node.LimitRate(10, 10*time.Second)
		u.want(u.rpc("getSlot", ""), 200)
		time.Sleep(3500 * time.Millisecond)
		for range 9 {
			u.wantHeader(u.want(u.rpc("getSlot", ""), 200), "X-RateLimit-Method-Limit", "10")
		}
		node.Script(sandbox.NodeFail)
		u.wantHeader(u.want(u.rpc("getSlot", ""), 429), "Retry-After", "7")
		u.want(u.history(""), 500) // The refused call left the fault in the script.
		u.want(u.history(""), 200)
		time.Sleep(6500 * time.Millisecond)
		u.want(u.rpc("getSlot", ""), 200)
		u.wantHeader(u.want(u.rpc("getSlot", ""), 429), "Retry-After", "4")
		if node.Calls() != 15 || node.CallsByMethod()["getSlot"] != 13 || node.Refusals() != 2 {
			u.Errorf("%d requests, %d refused: %v", node.Calls(), node.Refusals(), node.CallsByMethod())
		}
	})
}
