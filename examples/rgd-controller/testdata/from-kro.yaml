# What kro leaves of site.yaml, apart from the instances. The tests write it as the field manager "kro".
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sites.kro.run
  labels: {kro.run/owned: "true", kro.run/kro-version: v0.9.3, kro.run/resource-graph-definition-name: site}
spec:
  group: kro.run
  scope: Namespaced
  names: {kind: Site, plural: sites}
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              image: {type: string, default: "nginx:1"}
              settings: {type: object, additionalProperties: {type: string}}
              pages: {type: array, items: {type: string}}
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: graphrevisions.internal.kro.run}
spec:
  group: internal.kro.run
  scope: Cluster
  names: {kind: GraphRevision, plural: graphrevisions}
  versions: [{name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
---
apiVersion: internal.kro.run/v1alpha1
kind: GraphRevision
metadata: {name: site-r1, finalizers: [kro.run/finalizer]}
---
apiVersion: kro.run/v1alpha1
kind: ResourceGraphDefinition
metadata: {name: site, finalizers: [kro.run/finalizer]}
