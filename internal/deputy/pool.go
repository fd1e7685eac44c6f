package deputy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/croft/croft/internal/account"
	"github.com/croft/croft/internal/backend/host"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/runner/proctree"
)

const (
	defaultIdle     = 2 * time.Minute
	defaultPatience = 20 * time.Second
	// loginLasts is how long a look at an account is believed.
	loginLasts = 2 * time.Second
)

var errClosed = errors.New("the server is shutting down")

// Config sets up a Pool.
type Config struct {
	// Site is the server's, of which each deputy is given a part.
	Site proctree.Site
	Log  *slog.Logger
	// Shared says that every account can reach the server through its home.
	Shared bool
	// Idle is how long a deputy with no errand is kept, and Patience how long one may be silent before it is replaced. Both have defaults.
	Idle, Patience time.Duration
}

// Pool has the deputies of one server. It costs nothing until one is needed.
type Pool struct {
	Config
	own     *Desk
	self    ledger.Owner
	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup

	mu    sync.Mutex
	seats map[ledger.Owner]*seat
}

// seat is an owner's place in the pool. Its fields belong to whoever has filled lock.
type seat struct {
	lock    chan struct{}
	login   login
	checked time.Time
	process *process
}

// NewPool returns a pool whose own account's errands are run at a desk in this process.
func NewPool(own *Desk, cfg Config) *Pool {
	cfg.Idle, cfg.Patience = cmp.Or(cfg.Idle, defaultIdle), cmp.Or(cfg.Patience, defaultPatience)
	p := &Pool{Config: cfg, own: own, self: ledger.Owner(os.Geteuid()), seats: map[ledger.Owner]*seat{}}
	p.life, p.end = context.WithCancel(context.Background())
	return p
}

// IsOwn reports whether an owner is the account that the server runs as, which needs no deputy.
func (p *Pool) IsOwn(owner ledger.Owner) bool { return owner == p.self }

// ActsForOthers reports whether the server can start deputies, which takes root. A nil pool cannot.
func (p *Pool) ActsForOthers() bool { return p != nil && p.self == 0 }

// Close ends the deputies. Their runners carry on.
func (p *Pool) Close() {
	p.mu.Lock()
	p.end()
	p.mu.Unlock()
	p.running.Wait()
}

// Barred refuses an owner whose account is locked or deleted.
func (p *Pool) Barred(ctx context.Context, owner ledger.Owner) error {
	if p.IsOwn(owner) {
		return nil
	}
	s, leave, err := p.sit(ctx, owner)
	if err != nil {
		return err
	}
	defer leave()
	if err := s.check(ctx, owner); err != nil {
		return err
	}
	return s.login.barred
}

// sit gives the caller an owner's seat until it leaves.
func (p *Pool) sit(ctx context.Context, owner ledger.Owner) (s *seat, leave func(), err error) {
	if !p.ActsForOthers() || owner < 0 {
		return nil, nil, refuse.Errorf("this server runs as %s, and only one that runs as root can act for user %d", account.Name(p.self), owner)
	}
	p.mu.Lock()
	if p.life.Err() != nil {
		p.mu.Unlock()
		return nil, nil, errClosed
	}
	if s = p.seats[owner]; s == nil {
		s = &seat{lock: make(chan struct{}, 1)}
		p.seats[owner] = s
	}
	p.running.Add(1)
	p.mu.Unlock()
	select {
	case s.lock <- struct{}{}:
		return s, func() { <-s.lock; p.running.Done() }, nil
	case <-ctx.Done():
		p.running.Done()
		return nil, nil, ctx.Err()
	}
}

// check looks at the account again, and dismisses a deputy that has other groups than it now does.
func (s *seat) check(ctx context.Context, owner ledger.Owner) error {
	if time.Since(s.checked) < loginLasts {
		return nil
	}
	l, err := lookUp(ctx, owner)
	if err != nil {
		return err
	}
	if s.login, s.checked = l, time.Now(); s.process != nil && !s.process.login.same(l) {
		s.process.dismiss()
	}
	return nil
}

func (s *seat) filled() bool { return s.process != nil && s.process.life.Err() == nil }

// dial connects to an owner's deputy, which it starts if need be.
func (p *Pool) dial(ctx context.Context, owner ledger.Owner, always bool) (conn *Conn, err error) {
	for range 2 { // the first may be found to have just died
		var d *process
		if d, err = p.engage(ctx, owner, always); err != nil {
			return nil, err
		}
		conn, err = d.dial(ctx, func() {
			d.rested.Store(time.Now().UnixNano())
			d.errands.Add(-1)
		})
		if !errors.Is(err, errCut) {
			break
		}
		d.dismiss()
	}
	return conn, err
}

// engage returns an owner's deputy with one more errand counted.
func (p *Pool) engage(ctx context.Context, owner ledger.Owner, always bool) (*process, error) {
	s, leave, err := p.sit(ctx, owner)
	if err != nil {
		return nil, err
	}
	defer leave()
	if !always || !s.filled() {
		if err := s.check(ctx, owner); err != nil {
			return nil, err
		}
	}
	if !always && s.login.barred != nil {
		return nil, s.login.barred
	}
	if !s.filled() {
		if s.process != nil {
			<-s.process.gone
		}
		d, err := p.start(ctx, s.login)
		if err != nil {
			return nil, err
		}
		s.process = d
		p.running.Go(func() { p.mind(s, d) })
	}
	s.process.errands.Add(1)
	return s.process, nil
}

// mind dismisses a deputy that is idle or has stopped answering, and tidies up after it.
func (p *Pool) mind(s *seat, d *process) {
	for d.life.Err() == nil {
		select {
		case <-d.life.Done():
			continue
		case <-time.After(min(p.Idle, p.Patience) / 4):
		}
		if !d.answers(p.Patience) && d.life.Err() == nil {
			p.Log.Warn("replacing a deputy that does not answer", "account", d.login.Name)
			d.dismiss()
		}
		s.lock <- struct{}{}
		if d.errands.Load() == 0 && time.Since(time.Unix(0, d.rested.Load())) >= p.Idle {
			d.dismiss()
		}
		<-s.lock
	}
	<-d.gone
	s.lock <- struct{}{}
	if s.process == d {
		p.Site.Withdraw(int(d.login.Owner))
	}
	<-s.lock
}

// setupFor makes what an account's deputy needs in the server's home.
func (p *Pool) setupFor(l login) (Setup, error) {
	h := p.own.Home
	if err := h.LetThrough(); err != nil {
		return Setup{}, err
	}
	program, err := host.CopyProgram(h.Programs())
	if err == nil {
		err = errors.Join(os.Chmod(program, 0o755), os.Chmod(filepath.Dir(program), 0o711))
	}
	if err != nil {
		return Setup{}, fmt.Errorf("copying croft for other accounts to run: %w", err)
	}
	installed, _ := os.Executable() // without it, only this system's runner is found
	return Setup{Home: h.Of(int(l.Owner)), Program: program, Installed: installed}, h.MakeFor(int(l.Owner), l.GID)
}

// dialOwn runs a stream in this process.
func (p *Pool) dialOwn(errand Errand) (*Conn, error) {
	ours, file, err := socketPair()
	if err != nil {
		return nil, err
	}
	theirs, err := connOf(file)
	if err != nil {
		return nil, errors.Join(err, ours.Close())
	}
	go p.own.answer(p.life, theirs, errand)
	stop := context.AfterFunc(p.life, func() { _ = ours.Close() })
	return &Conn{UnixConn: ours, whose: "the server's own account", release: func() { stop() }}, nil
}
