# The specs keep unknown fields, so that the controller can refuse them by name.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: compositeresourcedefinitions.apiextensions.crossplane.io
spec:
  group: apiextensions.crossplane.io
  scope: Cluster
  names: {kind: CompositeResourceDefinition, plural: compositeresourcedefinitions, shortNames: [xrd, xrds]}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
    - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message'}
    schema:
      openAPIV3Schema:
        type: object
        required: [spec]
        properties:
          spec:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            required: [group, names, versions]
            properties:
              group: {type: string, maxLength: 253}
              names: &names
                type: object
                x-kubernetes-preserve-unknown-fields: true
                required: [kind, plural]
                properties:
                  kind: {type: string, maxLength: 63}
                  plural: {type: string, maxLength: 63}
              claimNames: *names
              versions: {type: array, minItems: 1, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}
            # A renamed kind would be pruned, with all its objects.
            x-kubernetes-validations:
            - rule: self.group == oldSelf.group && self.names.kind == oldSelf.names.kind && self.names.plural == oldSelf.names.plural
              message: the group, kind and plural cannot change
            - rule: >-
                !has(oldSelf.claimNames) || has(self.claimNames) &&
                self.claimNames.kind == oldSelf.claimNames.kind && self.claimNames.plural == oldSelf.claimNames.plural
              message: the claim's kind and plural cannot be changed or removed
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: compositions.apiextensions.crossplane.io
spec:
  group: apiextensions.crossplane.io
  scope: Cluster
  names: {kind: Composition, plural: compositions, shortNames: [comp]}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
    - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message'}
    schema:
      openAPIV3Schema:
        type: object
        required: [spec]
        properties:
          spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
# Compositions may count on this kind, since Crossplane brings it. Here nothing acts on it.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: deploymentruntimeconfigs.pkg.crossplane.io
spec:
  group: pkg.crossplane.io
  scope: Cluster
  names: {kind: DeploymentRuntimeConfig, plural: deploymentruntimeconfigs}
  versions:
  - name: v1beta1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
