package encryption

import (
	"bytes"
	"log/slog"
	"sync"

	"stagger.dev/stagger/config"
)

// KeyFile follows the key file, so that a rotation needs no restart.
type KeyFile struct {
	settings config.Encryption
	logger   *slog.Logger

	mu sync.Mutex
	// text is the file as it last was good, and keys are its keys.
	text []byte
	keys Keys
	// broken says that the file's present fault has been logged.
	broken bool
}

// Open reads the key file. With none set, the KeyFile has no keys.
func Open(settings config.Encryption, logger *slog.Logger) (*KeyFile, error) {
	file := &KeyFile{settings: settings, logger: logger}
	if err := file.reread(); err != nil {
		return nil, err
	}
	return file, nil
}

// IsSet reports whether the settings name a key file.
func (f *KeyFile) IsSet() bool { return f.settings.KeyFile != "" }

// Keys returns the keys that the file has now. While it is missing or malformed, they are those that it had before, so
// a slip of the editor neither stops a rollout nor has it written in plain text.
func (f *KeyFile) Keys() Keys {
	f.mu.Lock()
	defer f.mu.Unlock()
	err := f.reread()
	if err != nil && !f.broken {
		f.logger.Error("Going on with the keys that were read before", "error", err)
	}
	f.broken = err != nil
	return f.keys
}

func (f *KeyFile) reread() error {
	if !f.IsSet() {
		return nil
	}
	text, err := f.settings.ReadKeyFile()
	if err != nil {
		return err
	}
	if unchanged := f.text != nil && bytes.Equal(text, f.text); unchanged {
		return nil
	}
	keys, err := parseKeys(text)
	if err != nil {
		return err
	}
	f.text, f.keys = text, keys
	f.logger.Info("Read the key file", "encryptsWith", keys.announcement().writingName(), "decryptsWith", join(keys.ids()))
	return nil
}
