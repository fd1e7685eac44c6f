package cli

import (
	"github.com/spf13/cobra"

	"github.com/croft/croft/internal/core/price"
	"github.com/croft/croft/internal/home"
	"github.com/croft/croft/internal/prices"
)

func (a *app) offers() *cobra.Command {
	return &cobra.Command{
		Use:   "offers",
		Short: "List machines for rent, cheapest first",
		Args:  needs(0, 0),
		RunE: func(*cobra.Command, []string) error {
			dir, err := home.Path()
			if err != nil {
				return err
			}
			offers, err := prices.Load(dir)
			for _, o := range (price.Query{}).Find(offers).Offers {
				a.printf("%s\n", o)
			}
			return err
		},
	}
}
