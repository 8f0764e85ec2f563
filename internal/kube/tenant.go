package kube

import (
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"

	"github.com/bulkhead/bulkhead/internal/object"
)

// A tenant is whom a client acts as.
type tenant struct {
	transport.ImpersonationConfig
	id string
	// unknown is why there is none to act as.
	unknown error
}

// As returns a client that impersonates someone, on the same connections. With an error, it fails every request with that.
func (c Client) As(who rest.ImpersonationConfig, unknown error) *Client {
	if unknown != nil { // as a refusal, so that it does not count against the requests of other tenants
		unknown = &apierrors.StatusError{ErrStatus: metav1.Status{Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden, Message: unknown.Error()}}
	}
	c.tenant = &tenant{transport.ImpersonationConfig(who), object.DigestJSON(who, unknown != nil), unknown}
	return &c
}

// AsItself undoes As.
func (c Client) AsItself() *Client {
	c.tenant = nil
	return &c
}

// Tenant tells apart whom clients act as. It is empty for one that acts as itself.
func (c *Client) Tenant() string {
	if c.tenant == nil {
		return ""
	}
	return c.tenant.id
}

// impersonating finds the tenant in a request's context, which is all that the dynamic client lets through.
type impersonating struct{ next http.RoundTripper }

func (i impersonating) RoundTrip(request *http.Request) (*http.Response, error) {
	if t, _ := request.Context().Value(impersonating{}).(*tenant); t != nil {
		return transport.NewImpersonatingRoundTripper(t.ImpersonationConfig, i.next).RoundTrip(request)
	}
	return i.next.RoundTrip(request)
}
