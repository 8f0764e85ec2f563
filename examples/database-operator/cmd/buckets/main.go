// Command buckets runs the mock of the object store, on loopback. It keeps nothing when it stops.
package main

import (
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"

	"github.com/bulkhead/bulkhead/examples/database-operator/internal/bucket"
)

func main() {
	port := flag.Int("port", 9000, "listen on this `port` of 127.0.0.1; 0 takes a free one")
	flag.Parse()
	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", *port))
	if err != nil {
		log.Fatal(err)
	}
	log.Printf("Serving http://%s/buckets", listener.Addr())
	log.Fatal(http.Serve(listener, new(bucket.Mock).Handler()))
}
