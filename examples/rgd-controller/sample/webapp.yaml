apiVersion: kro.run/v1alpha1
kind: ResourceGraphDefinition
metadata:
  name: webapp
spec:
  schema:
    apiVersion: v1alpha1
    kind: WebApp
    spec:
      image: string | required=true
      replicas: integer | default=1 minimum=0
      expose: boolean | default=true
    status:
      available: ${deployment.status.availableReplicas}
      address: ${service.spec.clusterIP}
  resources:
  - id: deployment
    template:
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: ${schema.metadata.name}
      spec:
        replicas: ${schema.spec.replicas}
        selector:
          matchLabels: {app: "${schema.metadata.name}"}
        template:
          metadata:
            labels: {app: "${schema.metadata.name}"}
          spec:
            containers:
            - {name: web, image: "${schema.spec.image}"}
  - id: service
    includeWhen: ["${schema.spec.expose}"]
    template:
      apiVersion: v1
      kind: Service
      metadata:
        name: ${schema.metadata.name}
      spec:
        selector: ${deployment.spec.selector.matchLabels}
        ports: [{port: 80}]
