package kinds

import (
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
)

// NewClient returns a JSON client for any path. It has neither a rate limit
// nor a timeout: its callers pace themselves and set their own deadlines.
func NewClient(cfg *rest.Config) (*rest.RESTClient, error) {
	if cfg == nil {
		return nil, errors.New("the rest.Config is nil")
	}
	statuses := runtime.NewScheme()
	metav1.AddToGroupVersion(statuses, schema.GroupVersion{Version: "v1"})

	cfg = rest.CopyConfig(cfg)
	cfg.APIPath, cfg.QPS, cfg.RateLimiter, cfg.Timeout = "", -1, nil, 0
	cfg.ContentConfig = rest.ContentConfig{
		ContentType:          runtime.ContentTypeJSON,
		AcceptContentTypes:   runtime.ContentTypeJSON,
		NegotiatedSerializer: serializer.NewCodecFactory(statuses).WithoutConversion(),
	}
	if cfg.UserAgent == "" {
		cfg.UserAgent = rest.DefaultKubernetesUserAgent()
	}
	return rest.UnversionedRESTClientFor(cfg)
}

// Path is where the server offers a group version, or a group if Version is empty.
func Path(gv schema.GroupVersion) string {
	path := "/apis/" + gv.Group
	if gv.Group == "" {
		path = "/api"
	}
	if gv.Version != "" {
		path += "/" + gv.Version
	}
	return path
}

// CheckSegments refuses names that would change the meaning of a request's path.
func CheckSegments(names ...string) error {
	for _, name := range names {
		if name == "." || name == ".." || strings.ContainsAny(name, "/%?# \t\r\n") {
			return fmt.Errorf("%q cannot be part of an API path", name)
		}
	}
	return nil
}
