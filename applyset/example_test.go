package applyset_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead/bulkhead/applyset"
	"github.com/bulkhead/bulkhead/clustertest"
)

func account(name string) *corev1.ServiceAccount {
	return &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

func show(result *applyset.Result, err error) {
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Objects)
}

func Example() {
	ctx, cluster := context.Background(), clustertest.New(log.Default())
	defer cluster.Close()
	parent := cluster.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: release}}`)[0]

	applier, err := applyset.New(cluster.Config(), applyset.Options{Name: "installer"})
	if err != nil {
		log.Fatal(err)
	}
	show(applier.Apply(ctx, parent, applyset.Children(account("a"), account("b")), applyset.PassOptions{}))
	show(applier.Apply(ctx, parent, applyset.Children(account("a")), applyset.PassOptions{})) // prunes b
	show(applier.Teardown(ctx, parent, applyset.PassOptions{}))
	// Output:
	// [created ServiceAccount default/a created ServiceAccount default/b]
	// [unchanged ServiceAccount default/a deleted ServiceAccount default/b]
	// [deleted ServiceAccount default/a]
}

// A node that a pass does not apply is unknown, not empty, so its children stay.
func ExampleApplier_Begin() {
	ctx, cluster := context.Background(), clustertest.New(log.Default())
	defer cluster.Close()
	parent := cluster.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: release}}`)[0]
	applier, err := applyset.New(cluster.Config(), applyset.Options{Name: "installer"})
	if err != nil {
		log.Fatal(err)
	}

	nodes := []applyset.Node{{ID: "db"}, {ID: "app", DependsOn: []string{"db"}}}
	for _, rendered := range [][]string{{"db", "app"}, {"db"}} {
		pass, err := applier.Begin(ctx, parent, nodes, applyset.PassOptions{})
		if err != nil {
			log.Fatal(err)
		}
		for _, node := range rendered {
			if _, err := pass.Apply(ctx, node, applyset.Children(account(node))); err != nil {
				log.Print(err)
			}
		}
		fmt.Println(pass.Finish(ctx).Objects)
	}
	// Output:
	// [created ServiceAccount default/db created ServiceAccount default/app]
	// [unchanged ServiceAccount default/db held ServiceAccount default/app: node app is waiting or has failed]
}

// A node that waits, and knows its names, holds no other object of its kind.
func ExamplePass_MayWant() {
	ctx, cluster := context.Background(), clustertest.New(log.Default())
	defer cluster.Close()
	parent := cluster.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: release}}`)[0]
	applier, err := applyset.New(cluster.Config(), applyset.Options{Name: "installer"})
	if err != nil {
		log.Fatal(err)
	}
	show(applier.Apply(ctx, parent, applyset.Children(account("app"), account("old")), applyset.PassOptions{}))

	pass, err := applier.Begin(ctx, parent, []applyset.Node{{ID: "app"}}, applyset.PassOptions{})
	if err != nil {
		log.Fatal(err)
	}
	pass.MayWant("app", applyset.Ref{Kind: "ServiceAccount", Name: "app"})
	fmt.Println(pass.Finish(ctx).Objects)
	// Output:
	// [created ServiceAccount default/app created ServiceAccount default/old]
	// [held ServiceAccount default/app: node app has not rendered and may want it deleted ServiceAccount default/old]
}

func ExampleID() {
	fmt.Println(applyset.ID(applyset.Ref{Kind: "Secret", Namespace: "default", Name: "my-set"}))
	fmt.Println(applyset.ID(applyset.Ref{Group: "set.test", Kind: "Par", Name: "p"}))
	// Output:
	// applyset-kdySOVBWs584aaOTmku9Ul1xDuN7LXBjs-R96jQcisk-v1
	// applyset-9qowJ2JSgwWsmNMiadrCIE7LntMQsMDmyArlfHWtfLo-v1
}
