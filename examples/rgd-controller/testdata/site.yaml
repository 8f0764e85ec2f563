# The definition that the take-over tests move from kro: here, and in ../../bench.
apiVersion: kro.run/v1alpha1
kind: ResourceGraphDefinition
metadata:
  name: site
spec:
  schema:
    apiVersion: v1alpha1
    kind: Site
    spec:
      image: string | default="nginx:1"
      settings: "map[string]string"
      pages: "[]string"
    status:
      available: ${deployment.status.availableReplicas}
  resources:
  - id: config
    template:
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: "${schema.metadata.name}"}
      data: ${schema.spec.settings}
  - id: deployment
    template:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: "${schema.metadata.name}"}
      spec:
        selector:
          matchLabels: {app: "${schema.metadata.name}"}
        template:
          metadata:
            labels: {app: "${schema.metadata.name}"}
          spec:
            containers:
            - name: web
              image: ${schema.spec.image}
              envFrom: [{configMapRef: {name: "${config.metadata.name}"}}]
  - id: report # waits while the Deployment has no available Pod
    template:
      apiVersion: v1
      kind: Secret
      metadata: {name: "${schema.metadata.name}"}
      stringData:
        available: ${string(deployment.status.availableReplicas)}
  - id: pages
    forEach:
    - page: ${schema.spec.pages}
    template:
      apiVersion: v1
      kind: Service
      metadata: {name: "${schema.metadata.name}-${page}"}
      spec:
        selector: {app: "${schema.metadata.name}"}
        ports: [{port: 80}]
