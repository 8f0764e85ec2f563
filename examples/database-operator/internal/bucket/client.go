// Package bucket is a client of an object store's API for buckets, and a mock of that store.
//
// PUT /buckets/NAME takes Settings and returns a Bucket. DELETE /buckets/NAME
// removes it with all that it holds, and gives 404 if there is none.
package bucket

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
)

// Settings are what a bucket should be like.
type Settings struct {
	RetentionDays int32 `json:"retentionDays"`
}

// A Bucket is one that exists.
type Bucket struct {
	URL string `json:"url"`
}

// Client calls the store. A call ends with its context.
type Client struct {
	// Address is the store's URL, such as http://127.0.0.1:9000.
	Address string
}

// Ensure makes a bucket, or changes its settings.
func (c Client) Ensure(ctx context.Context, name string, settings Settings) (Bucket, error) {
	body, err := json.Marshal(settings)
	if err != nil {
		return Bucket{}, err
	}
	response, err := c.send(ctx, http.MethodPut, name, body)
	if err != nil {
		return Bucket{}, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return Bucket{}, refusal(name, response)
	}
	var made Bucket
	err = json.NewDecoder(response.Body).Decode(&made)
	return made, err
}

// Delete removes a bucket. One that does not exist is no error, since a crash can repeat the call.
func (c Client) Delete(ctx context.Context, name string) error {
	response, err := c.send(ctx, http.MethodDelete, name, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusNoContent && response.StatusCode != http.StatusNotFound {
		return refusal(name, response)
	}
	return nil
}

func (c Client) send(ctx context.Context, method, name string, body []byte) (*http.Response, error) {
	address, err := url.JoinPath(c.Address, "buckets", name)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	return http.DefaultClient.Do(request)
}

func refusal(name string, response *http.Response) error {
	return fmt.Errorf("bucket %s: the store answers %s", name, response.Status)
}
