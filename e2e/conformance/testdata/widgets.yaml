apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: widgets.conformance.test
spec:
  group: conformance.test
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      selectableFields: [{jsonPath: .spec.colour}]
      schema: &schema
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [size]
              x-kubernetes-validations:
                - {rule: self.size <= self.limit, message: size is over the limit}
              properties:
                size: {type: integer, minimum: 0}
                limit: {type: integer, default: 100}
                colour: {type: string, enum: [red, blue], default: red}
                note: {type: string, nullable: true}
                zone:
                  type: string
                  x-kubernetes-validations: [{rule: self == oldSelf, message: zone is immutable}]
                surge: {x-kubernetes-int-or-string: true}
                free: {type: object, x-kubernetes-preserve-unknown-fields: true}
                tags: {type: object, additionalProperties: {type: string}}
                args: {type: array, items: {type: string}}
                ports:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [port, protocol]
                  items:
                    type: object
                    required: [port]
                    properties:
                      port: {type: integer}
                      protocol: {type: string, default: TCP}
            status:
              type: object
              properties:
                phase: {type: string}
                host: {type: string}
                observedGeneration: {type: integer}
    - name: v1beta1
      served: true
      storage: false
      subresources: {status: {}}
      selectableFields: [{jsonPath: .spec.colour}]
      schema: *schema
