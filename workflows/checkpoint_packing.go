package workflows

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
)

// clusterRuns is the part of a checkpoint that grows with the fleet. Clusters are much alike, so a long list is stored
// compressed, as a base64 string in place of the array.
type clusterRuns []*clusterRun

const (
	maxPlainClusters    = 32 << 10
	maxUnpackedClusters = 256 << 20
)

// MarshalJSON compresses a long list.
func (c clusterRuns) MarshalJSON() ([]byte, error) {
	plain, err := json.Marshal([]*clusterRun(c))
	if err != nil || len(plain) <= maxPlainClusters {
		return plain, err
	}
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	_, err = zipper.Write(plain)
	if err := errors.Join(err, zipper.Close()); err != nil {
		return nil, err
	}
	return json.Marshal(packed.Bytes())
}

// UnmarshalJSON reads either form.
func (c *clusterRuns) UnmarshalJSON(data []byte) error {
	if !bytes.HasPrefix(data, []byte(`"`)) {
		return json.Unmarshal(data, (*[]*clusterRun)(c))
	}
	var packed []byte
	if err := json.Unmarshal(data, &packed); err != nil {
		return err
	}
	unzipper, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return err
	}
	return json.NewDecoder(io.LimitReader(unzipper, maxUnpackedClusters)).Decode((*[]*clusterRun)(c))
}
