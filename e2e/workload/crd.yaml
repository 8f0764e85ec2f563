# What app.yaml stands for, for a controller that serves no definitions.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: loadapps.load.example.com
spec:
  group: load.example.com
  names: {kind: LoadApp, plural: loadapps}
  scope: Namespaced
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
              image: {type: string}
              message: {type: string}
              replicas: {type: integer}
              port: {type: integer}
          status:
            type: object
            x-kubernetes-preserve-unknown-fields: true
