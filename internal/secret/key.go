package secret

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

const (
	keyFile = "secret.key"
	// credential is the name under which systemd's LoadCredential may give the key.
	credential = "croft-secret-key"
	// A key file has any bytes, within these bounds.
	shortestKey, longestKey = 32, 4096
)

// KeyPath is where the key of a home's secrets is, or would be made.
func KeyPath(home string, getenv func(string) string) string {
	if path := getenv("CROFT_SECRET_KEY_FILE"); path != "" {
		return path
	}
	if dir := getenv("CREDENTIALS_DIRECTORY"); dir != "" {
		if _, err := os.Stat(filepath.Join(dir, credential)); err == nil {
			return filepath.Join(dir, credential)
		}
	}
	return filepath.Join(home, keyFile)
}

// key seals with AES-256-GCM. Its id tells a wrong key from a damaged value, and says nothing of the key.
type key struct {
	cipher.AEAD
	id string
}

func readKey(path string) (key, error) {
	file, err := os.Open(path)
	if err != nil {
		return key{}, err
	}
	defer file.Close() //nolint:errcheck // only read
	text, err := io.ReadAll(io.LimitReader(file, longestKey+1))
	if err != nil {
		return key{}, err
	}
	if info, err := file.Stat(); err == nil && info.Mode().Perm()&0o006 != 0 {
		return key{}, fmt.Errorf("%s is open to every account; run chmod 600 on it", path)
	}
	if len(text) < shortestKey || len(text) > longestKey {
		return key{}, fmt.Errorf("%s is not a key, which has %d to %d random bytes", path, shortestKey, longestKey)
	}
	// A key that has been through an editor or a password manager may have gained or lost a line end.
	derived, err := hkdf.Key(sha256.New, bytes.TrimRight(text, "\r\n"), nil, "croft secrets", 32+8)
	if err != nil {
		return key{}, err
	}
	block, err := aes.NewCipher(derived[:32])
	if err != nil {
		return key{}, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	return key{aead, hex.EncodeToString(derived[32:])}, err
}

// makeKey leaves a whole key on disk, and never replaces one.
func makeKey(path string) error {
	partial, err := os.CreateTemp(filepath.Dir(path), keyFile+".*")
	if err != nil {
		return err
	}
	defer os.Remove(partial.Name()) //nolint:errcheck // it is as private as the key
	_, err = partial.WriteString(rand.Text() + rand.Text() + "\n")
	if err = errors.Join(err, partial.Sync(), partial.Close()); err != nil {
		return err
	}
	if err := os.Link(partial.Name(), path); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	_ = dir.Sync() // some file systems cannot
	return dir.Close()
}
