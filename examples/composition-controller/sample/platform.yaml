apiVersion: apiextensions.crossplane.io/v1
kind: CompositeResourceDefinition
metadata:
  name: xstacks.platform.example.com
spec:
  group: platform.example.com
  names: {kind: XStack, plural: xstacks}
  claimNames: {kind: Stack, plural: stacks}
  defaultCompositionRef: {name: worker}
  versions:
  - name: v1
    served: true
    referenceable: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            required: [owner]
            properties:
              owner: {type: string}
          status:
            type: object
            properties:
              runtime: {type: string}
---
# The nested XStack is invalid until the first resource's name has reached the composite.
apiVersion: apiextensions.crossplane.io/v1
kind: Composition
metadata:
  name: site
spec:
  compositeTypeRef: {apiVersion: platform.example.com/v1, kind: XStack}
  resources:
  - name: front-runtime
    base: {apiVersion: pkg.crossplane.io/v1beta1, kind: DeploymentRuntimeConfig, spec: {}}
    patches:
    - {fromFieldPath: spec.owner, toFieldPath: "metadata.annotations[example.com/owner]"}
    - {type: ToCompositeFieldPath, fromFieldPath: metadata.name, toFieldPath: metadata.annotations.front}
    - {type: ToCompositeFieldPath, fromFieldPath: metadata.name, toFieldPath: status.runtime}
  - name: worker
    base: {apiVersion: platform.example.com/v1, kind: XStack, spec: {}}
    patches:
    - {fromFieldPath: metadata.annotations.front, toFieldPath: spec.owner}
---
apiVersion: apiextensions.crossplane.io/v1
kind: Composition
metadata:
  name: worker
spec:
  compositeTypeRef: {apiVersion: platform.example.com/v1, kind: XStack}
  resources:
  - name: runtime
    base: {apiVersion: pkg.crossplane.io/v1beta1, kind: DeploymentRuntimeConfig, spec: {}}
    patches:
    - {fromFieldPath: spec.owner, toFieldPath: "metadata.annotations[example.com/owner]"}
