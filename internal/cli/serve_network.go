package cli

import (
	"errors"
	"path/filepath"

	"github.com/spf13/pflag"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/server"
)

// networkFlags are those of serve that concern other callers than the server's own account.
type networkFlags struct {
	server.Network
	api.Limits
}

func addNetworkFlags(flags *pflag.FlagSet) *networkFlags {
	f := networkFlags{Limits: api.DefaultLimits()}
	flags.StringVar(&f.Address, "listen", "", "also serve callers with tokens at `HOST:PORT`; off loopback it needs TLS")
	flags.StringVar(&f.Cert, "tls-cert", "", "a PEM `FILE` with the certificate and its chain, read again when it changes")
	flags.StringVar(&f.Key, "tls-key", "", "a PEM `FILE` with the certificate's key")
	flags.BoolVar(&f.SelfSigned, "tls-self-signed", false, "make and keep a certificate in the home, for clients' CROFT_CA_FILE")
	flags.StringSliceVar(&f.Names, "tls-name", nil, "further `NAMES` or addresses for the self-signed certificate")
	flags.IntVar(&f.Requests, "rate-limit", f.Requests, "allow each account `N` requests a second, or with 0 any number")
	flags.IntVar(&f.FailedLogins, "login-limit", f.FailedLogins, "allow each address `N` wrong tokens a minute, or with 0 any number")
	return &f
}

// settle checks the flags, and frees their paths from the working folder, which the server leaves.
func (f *networkFlags) settle(flags *pflag.FlagSet) error {
	const most = 1_000_000
	if flags.Changed("listen") && f.Address == "" {
		return refuse.Errorf("--listen is empty; write HOST:PORT, as in 127.0.0.1:7420 or :7420")
	}
	if min(f.Requests, f.FailedLogins) < 0 || max(f.Requests, f.FailedLogins) > most {
		return refuse.Errorf("--rate-limit and --login-limit go from 1 to 1,000,000, and 0 is no limit")
	}
	if err := f.Check(); err != nil || f.Cert == "" {
		return err
	}
	var certErr, keyErr error
	f.Cert, certErr = filepath.Abs(f.Cert)
	f.Key, keyErr = filepath.Abs(f.Key)
	return errors.Join(certErr, keyErr)
}
