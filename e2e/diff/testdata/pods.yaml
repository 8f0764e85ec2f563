# Each workload of objects.yaml that says "spec: POD" gets one of these.
containers:
- name: main
  image: registry.example.com/web:1
---
serviceAccountName: web
nodeSelector: {disk: ssd, zone: a}
terminationGracePeriodSeconds: 10
imagePullSecrets: [{name: one}, {name: two}]
tolerations:
- {key: dedicated, operator: Equal, value: web, effect: NoSchedule}
- {key: spot, operator: Exists, effect: NoExecute, tolerationSeconds: 0}
securityContext: {runAsNonRoot: true, fsGroup: 0, seccompProfile: {type: RuntimeDefault}}
initContainers:
- {name: init, image: "registry.example.com:5000/init", command: [sh, -c, "true"]}
containers:
- name: main
  image: registry.example.com/web:latest
  args: [--a, --b]
  ports: [{containerPort: 80, name: http}, {containerPort: 53, protocol: UDP}, {containerPort: 53}]
  env:
  - {name: A, value: a}
  - {name: B, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
  - {name: C, valueFrom: {secretKeyRef: {name: s, key: k, optional: true}}}
  - {name: D, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
  envFrom: [{configMapRef: {name: c}}]
  resources: {limits: {cpu: 1, memory: 1Gi}, requests: {cpu: 250m}}
  securityContext: {capabilities: {drop: [ALL]}, privileged: false}
  readinessProbe: {httpGet: {port: http}, periodSeconds: 5}
  livenessProbe: {grpc: {port: 80}}
  lifecycle: {preStop: {httpGet: {port: 80, path: /stop, scheme: HTTPS}}}
- {name: side, image: registry.example.com/side:2, imagePullPolicy: Always}
---
dnsPolicy: Default
serviceAccount: old
hostAliases: [{ip: 192.0.2.1, hostnames: [a.example.com]}]
topologySpreadConstraints:
- {maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}}}
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Exists}]}]
  podAntiAffinity:
    requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, labelSelector: {}, namespaceSelector: {}}]
containers:
- name: main
  image: registry.example.com/web@sha256:0000000000000000000000000000000000000000000000000000000000000000
  volumeMounts: [{name: tmp, mountPath: /tmp}, {name: config, mountPath: /etc/c, readOnly: true}]
volumes:
- {name: tmp, emptyDir: {sizeLimit: 1Gi}}
- {name: config, configMap: {name: c, items: [{key: a, path: a}]}}
- {name: secret, secret: {secretName: s, defaultMode: 256}}
- {name: host, hostPath: {path: /var/log}}
- {name: disk, iscsi: {targetPortal: "192.0.2.1:3260", iqn: "iqn.2001-04.com.example:a", lun: 0}}
- name: token
  projected:
    sources: [{serviceAccountToken: {path: t}}, {downwardAPI: {items: [{path: l, fieldRef: {fieldPath: metadata.labels}}]}}]
- {name: claim, ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}}
