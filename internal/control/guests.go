package control

import (
	"fmt"

	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/ledger"
)

// unrentableBy says why an owner may rent nothing from a fleet, or "". Guests spend the administrator's money.
func (f *fleet) unrentableBy(owner ledger.Owner, queue farm.Queue) string {
	switch {
	case !f.rents() || !f.guest(owner):
		return ""
	case f.Rental.KeyOnMachine:
		return "it has key_on_machine, so a task could read the provider's key, and it runs only the jobs of the server's own account"
	case queue.Budget == nil && capsOf(queue, owner).Budget == nil:
		return fmt.Sprintf("on a shared server machines are rented only under an administrator's budget, and queue %s has none in farm.yaml", queue.Name)
	}
	return ""
}
