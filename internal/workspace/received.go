package workspace

import (
	"context"
	"errors"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/refuse"
)

// This file is the server's side of a job whose files a client sends and fetches. It runs as the job's owner.

// GuestStore is the store of an account that is not the server's own: its own part of the farm's, if that names one.
func (h Home) GuestStore(farms string) (string, error) {
	if farms == "" {
		return h.DefaultStore(), nil
	}
	store := strings.TrimSuffix(farms, "/") + "/user-" + strconv.Itoa(os.Geteuid())
	if strings.HasPrefix(store, "s3://") {
		return store, nil
	}
	var st syscall.Stat_t
	if err := os.MkdirAll(store, 0o700); err != nil {
		return "", refuse.Errorf("the farm's attachments: %w; an administrator can make that folder yours", err)
	} else if syscall.Lstat(store, &st) != nil || int(st.Uid) != os.Geteuid() {
		return "", refuse.Errorf("the farm's attachments: %s is someone else's; an administrator can remove it", store)
	}
	return store, nil
}

// Reserve gives out a key for files that will be sent to a store. If no job comes of it, Free deletes them a day after the last came.
func (h Home) Reserve(store string) (key string, err error) {
	key = newKey()
	l := local(child(h.locals(), key))
	return key, errors.Join(l.register(store), l.save(reach{}, nil))
}

// StoreOf returns the store of a key that this home gave out, and puts off the freeing of one that has no job yet.
func (h Home) StoreOf(key string) (string, error) {
	if !isKey(key) {
		return "", refuse.Errorf("%.80q is not the key of a job's files", key)
	}
	l := local(child(h.locals(), key))
	if _, err := l.submitted(); err != nil {
		return "", err
	}
	store, err := h.address(l)
	return store, errors.Join(err, os.Chtimes(string(l), time.Time{}, time.Now()))
}

// Release deletes the files under a key that this home gave out, unless they are gone.
func (h Home) Release(ctx context.Context, key string, environ []string) (Freed, error) {
	store, err := h.StoreOf(key)
	if errors.Is(err, ErrExpired) {
		return Freed{}, nil
	} else if err != nil {
		return Freed{}, err
	}
	return Release(ctx, []*job.Attachments{{Store: store, Key: key, Local: job.Text(child(h.locals(), key))}}, environ)
}
