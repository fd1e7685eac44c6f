// Package token keeps the credentials of callers on a network. Only their hashes are stored.
package token

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
)

// Prefix begins every secret, so that people and scanners know one when they see it.
const Prefix = "croft_"

// digest needs neither salt nor slowness, since a secret is 256 random bits.
type digest [sha256.Size]byte

func newSecret() string {
	var random [32]byte
	_, _ = rand.Read(random[:]) // it never fails
	return Prefix + hex.EncodeToString(random[:])
}

func digestOf(secret string) digest { return sha256.Sum256([]byte(secret)) }

// IDOf is the public name of a secret's token.
func IDOf(secret string) string {
	d := digestOf(secret)
	return hex.EncodeToString(d[:6])
}
