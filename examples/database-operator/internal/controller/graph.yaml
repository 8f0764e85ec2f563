# The nodes "password" and "certificate" are in credentials.go, and "archive" is in graph.go.
resources:
- {id: name, value: "${schema.metadata.name}"}
- {id: host, value: "${service.metadata.name}.${schema.metadata.namespace}.svc"}
- {id: image, value: "example.invalid/database:${schema.spec.version}"}
- {id: memberNames, value: "${lists.range(schema.spec.members).map(i, name + '-' + string(i))}"}

- id: service
  template:
    apiVersion: v1
    kind: Service
    metadata:
      name: ${name}
      labels: &database {sql.example.com/database: "${name}"}
    spec:
      clusterIP: None
      selector: *database
      ports: [{name: sql, port: 5432}, {name: metrics, port: 9187}]

# A StatefulSet's claim templates cannot grow, so the claims are children of their own.
- id: volumes
  forEach: [{member: "${memberNames}"}]
  # Never deleted. A member of the same name takes its volume back.
  policy: {keep: true, adopt: true}
  template:
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: "${member}-data", labels: *database}
    spec:
      accessModes: [ReadWriteOnce]
      resources: {requests: {storage: "${schema.spec.storage}"}}

- id: members
  forEach: [{member: "${memberNames}"}]
  rolling: {maxUnavailable: 1}
  deadline: 10m
  # A member has gone only when its Pod has.
  policy: {propagation: Foreground}
  template:
    apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: "${member}"}
    spec:
      replicas: 1
      serviceName: ${service.metadata.name}
      # With the default, a Pod that never became ready would not be replaced by a fix.
      podManagementPolicy: Parallel
      selector:
        matchLabels: &member {sql.example.com/database: "${name}", sql.example.com/member: "${member}"}
      template:
        metadata:
          labels: *member
          annotations:
            # New credentials restart the Pod. With the key in it, the hash gives no way to guess the password.
            sql.example.com/credentials: ${"%x".format([hash.sha256(json.marshal([password.data, certificate.data]))])}
        spec:
          containers:
          - name: database
            image: ${image}
            env:
            - &password {name: PGPASSWORD, valueFrom: {secretKeyRef: {name: "${password.metadata.name}", key: password}}}
            - {name: ARCHIVE_URL, value: "${archive.url}"}
            readinessProbe: {tcpSocket: {port: 5432}}
            volumeMounts: [{name: data, mountPath: /data}, {name: tls, mountPath: /tls}]
          volumes:
          # By name, not through the node "volumes": a refused resize must not hold back a new certificate.
          - {name: data, persistentVolumeClaim: {claimName: "${member}-data"}}
          - {name: tls, secret: {secretName: "${certificate.metadata.name}"}}

- id: migration
  once: ${schema.spec.version}
  dependsOn: [members]
  deadline: 1h
  template:
    apiVersion: batch/v1
    kind: Job
    metadata: {name: "${name}-migration"}
    spec:
      ttlSecondsAfterFinished: 3600
      template:
        spec:
          restartPolicy: Never
          containers:
          - {name: migrate, image: "${image}", args: [migrate, "${host}"], env: [*password]}

- id: monitor
  optional: true
  template:
    apiVersion: monitoring.coreos.com/v1
    kind: ServiceMonitor
    metadata: {name: "${name}"}
    spec:
      selector: {matchLabels: "${service.metadata.labels}"}
      endpoints: [{port: metrics}]

# Clients learn of the database once it has its tables.
- id: catalog
  optional: true
  dependsOn: [migration]
  patch:
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: databases}
    data: {"${name}": "${host}"}

# It writes to the user's own place, as the archive is deleted right after it.
- id: backup
  onDelete: true
  dependsOn: [members]
  template:
    apiVersion: batch/v1
    kind: Job
    metadata: {name: "${name}-backup"}
    spec:
      template:
        spec:
          restartPolicy: Never
          containers:
          - {name: backup, image: "${image}", args: [backup, "${host}", "${schema.spec.finalBackupURL}"], env: [*password]}

status:
  host: ${host}
  readyMembers: ${members.filter(m, healthy(m)).size()}
  archiveURL: ${archive.url}
  migratedAt: ${migration.status.completionTime}
