apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: apps.fresh.test}
spec:
  group: fresh.test
  scope: Namespaced
  names: {kind: App, plural: apps}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema: &schema
      openAPIV3Schema:
        type: object
        properties:
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
          spec:
            type: object
            properties:
              size: {type: integer, maximum: 10}
              note: {type: string}
              region: {type: string, x-kubernetes-validations: [{rule: self == oldSelf}]}
              sync:
                type: object
                properties:
                  auto: {type: object, properties: {heal: {type: boolean}, prune: {type: boolean}}}
              retry: {type: object, properties: {limit: {type: integer, default: 3}, pause: {type: string}}}
              tags: {type: object, additionalProperties: {type: string}}
              groups: {type: object, additionalProperties: {type: object, properties: {size: {type: integer}}}}
              maybe: {type: object, nullable: true, properties: {a: {type: string}}}
              values: {type: object, x-kubernetes-preserve-unknown-fields: true}
              args: {type: array, items: {type: string}}
              zones: {type: array, x-kubernetes-list-type: set, items: {type: string}}
              ports:
                type: array
                maxItems: 8
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [port]
                x-kubernetes-validations:
                - {rule: "self.all(a, self.exists_one(b, a.name == b.name))", message: names must differ}
                items:
                  type: object
                  required: [port, name]
                  properties:
                    port: {type: integer}
                    name: {type: string, maxLength: 20}
                    tls: {type: object, properties: {secret: {type: string}}}
              source:
                type: object
                oneOf: [{required: [git]}, {required: [chart]}]
                properties:
                  author: {type: string}
                  git: {type: object, properties: {url: {type: string}, branch: {type: string, default: main}}}
                  chart: {type: object, properties: {name: {type: string}}}
              scale:
                type: object
                x-kubernetes-validations:
                - {rule: "!has(self.now) || !has(self.max) || self.now <= self.max", message: too many}
                - {rule: "!has(self.now) || !has(self.paused)", message: not while paused, fieldPath: .now, reason: FieldValueForbidden}
                properties: {now: {type: integer}, max: {type: integer}, paused: {type: boolean}}
  - name: v1beta1
    served: true
    storage: false
    deprecated: true
    schema: *schema
