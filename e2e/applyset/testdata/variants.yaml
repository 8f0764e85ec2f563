# Each family is a manifest with a HOLE, and the variants that fill it.
- name: strategy
  manifest: |
    {apiVersion: apps/v1, kind: Deployment, spec: {selector: {matchLabels: {a: b}},
     template: {metadata: {labels: {a: b}}, spec: {containers: [{name: main, image: "web:1"}]}}, HOLE}}
  variants:
    none: ""
    empty: "strategy: {}"
    rolling: "strategy: {type: RollingUpdate}"
    surge: "strategy: {rollingUpdate: {maxSurge: 2}}"
    blank: "strategy: {rollingUpdate: {}}"
    recreate: "strategy: {type: Recreate}, replicas: 3"
- name: pod-spec
  manifest: |
    {apiVersion: apps/v1, kind: Deployment, spec: {selector: {matchLabels: {a: b}},
     template: {metadata: {labels: {a: b}}, spec: {containers: [{name: main, image: "web:1"}], HOLE}}}}
  variants:
    none: ""
    account: "serviceAccountName: one"
    other: "serviceAccountName: two, dnsPolicy: Default"
    blank: "serviceAccountName: ''"
    alias: "serviceAccount: three"
    full: "securityContext: {runAsUser: 1, seLinuxOptions: {level: s0}}, nodeSelector: {a: b}, dnsConfig: {searches: [a]}, imagePullSecrets: [{name: a}]"
    emptied: "securityContext: {seLinuxOptions: {}}, nodeSelector: {}, dnsConfig: {}, imagePullSecrets: []"
- name: volume
  manifest: |
    {apiVersion: apps/v1, kind: Deployment, spec: {selector: {matchLabels: {a: b}},
     template: {metadata: {labels: {a: b}}, spec: {containers: [{name: main, image: "web:1"}], volumes: [{name: v, HOLE}]}}}}
  variants:
    none: ""
    empty: "emptyDir: {}"
    memory: "emptyDir: {medium: Memory}"
    config: "configMap: {name: a}"
    secret: "secret: {secretName: a, defaultMode: 256}"
    downward: "downwardAPI: {items: [{path: a, fieldRef: {fieldPath: metadata.name}}]}"
    bare: "downwardAPI: {}"
- name: container
  manifest: |
    {apiVersion: apps/v1, kind: Deployment, spec: {selector: {matchLabels: {a: b}},
     template: {metadata: {labels: {a: b}}, spec: {containers: [{name: main, HOLE}]}}}}
  variants:
    tagged: "image: 'web:1'"
    latest: "image: web"
    never: "image: web, imagePullPolicy: Never"
    http: "image: 'web:1', livenessProbe: {httpGet: {port: 80}}, env: [{name: A, value: a}], ports: [{name: web, containerPort: 80}]"
    tcp: "image: 'web:1', livenessProbe: {tcpSocket: {port: 80}}, env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}], ports: [{name: web, containerPort: 81}]"
    full: "image: 'web:1', resources: {limits: {cpu: 1}}, securityContext: {capabilities: {drop: [ALL]}}, args: [a]"
    emptied: "image: 'web:1', resources: {limits: {}}, securityContext: {capabilities: {}}, args: [], env: []"
- name: stateful-set
  manifest: |
    {apiVersion: apps/v1, kind: StatefulSet, spec: {serviceName: a, selector: {matchLabels: {a: b}},
     template: {metadata: {labels: {a: b}}, spec: {containers: [{name: main, image: "web:1"}]}}, HOLE}}
  variants:
    none: ""
    rolling: "updateStrategy: {type: RollingUpdate}"
    partition: "updateStrategy: {rollingUpdate: {partition: 2}}"
    manual: "updateStrategy: {type: OnDelete}"
    retention: "persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}"
    parallel: "podManagementPolicy: Parallel"
- name: daemon-set
  manifest: |
    {apiVersion: apps/v1, kind: DaemonSet, spec: {selector: {matchLabels: {a: b}},
     template: {metadata: {labels: {a: b}}, spec: {containers: [{name: main, image: "web:1"}]}}, HOLE}}
  variants:
    none: ""
    surge: "updateStrategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}"
    manual: "updateStrategy: {type: OnDelete}"
- name: cron-job
  manifest: |
    {apiVersion: batch/v1, kind: CronJob, spec: {schedule: "@daily", jobTemplate: {spec: {template: {spec: {restartPolicy: Never, HOLE}}}}}}
  variants:
    tagged: "containers: [{name: main, image: 'web:1'}]"
    latest: "containers: [{name: main, image: 'web:latest'}]"
    account: "containers: [{name: main, image: 'web:1'}], serviceAccountName: one"
- name: job
  manifest: |
    {apiVersion: batch/v1, kind: Job, metadata: {labels: {a: b}}, spec: {manualSelector: true, selector: {matchLabels: {a: b}},
     template: {metadata: {labels: {a: b}}, spec: {restartPolicy: Never, containers: [{name: main, image: "web:1"}], HOLE}}
  variants:
    none: "}}"
    account: "serviceAccountName: one}}"
    deadline: "}}, activeDeadlineSeconds: 60, backoffLimit: 1"
    parallel: "}}, parallelism: 2"
- name: pod
  manifest: "{apiVersion: v1, kind: Pod, spec: {HOLE}}"
  variants:
    tagged: "containers: [{name: main, image: 'web:1'}]"
    latest: "containers: [{name: main, image: web}]"
    account: "containers: [{name: main, image: 'web:1'}], serviceAccountName: one"
- name: service
  manifest: "{apiVersion: v1, kind: Service, spec: {HOLE}}"
  variants:
    plain: "ports: [{port: 80}]"
    named: "ports: [{name: web, port: 81, targetPort: http}], selector: {a: b}"
    two: "ports: [{name: web, port: 80, targetPort: 8080}, {name: dns, port: 53, protocol: UDP}], selector: {}"
    sticky: "ports: [{port: 80}], sessionAffinity: ClientIP"
    node: "ports: [{port: 80}], type: NodePort"
    balanced: "ports: [{port: 80}], type: LoadBalancer, externalTrafficPolicy: Local"
    external: "type: ExternalName, externalName: example.com"
    headless: "ports: [{port: 80}], clusterIP: None"
- name: config-map
  manifest: "{apiVersion: v1, kind: ConfigMap, HOLE}"
  variants:
    none: ""
    text: "data: {a: b}, metadata: {labels: {a: b}, annotations: {a: b}}"
    binary: "binaryData: {a: Yg==}"
    emptied: "data: {}, metadata: {labels: {}, annotations: {}}"
- name: secret
  manifest: "{apiVersion: v1, kind: Secret, HOLE}"
  variants:
    none: ""
    text: "stringData: {a: one}"
    encoded: "data: {b: dHdv}"
    emptied: "data: {}"
    typed: "type: example.com/a, stringData: {a: one}"
- name: claim
  manifest: "{apiVersion: v1, kind: PersistentVolumeClaim, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, HOLE}}"
  variants:
    none: ""
    files: "volumeMode: Filesystem"
    block: "volumeMode: Block"
- name: account
  manifest: "{apiVersion: v1, kind: ServiceAccount, HOLE}"
  variants:
    none: ""
    full: "automountServiceAccountToken: false, secrets: [{name: a}], imagePullSecrets: [{name: a}]"
    emptied: "secrets: [], imagePullSecrets: []"
- name: binding
  manifest: "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, roleRef: {kind: Role, name: a}, HOLE}"
  variants:
    user: "subjects: [{kind: User, name: a}]"
    account: "subjects: [{kind: ServiceAccount, name: a}]"
    emptied: "subjects: []"
- name: ingress
  manifest: "{apiVersion: networking.k8s.io/v1, kind: Ingress, spec: {HOLE}}"
  variants:
    number: "defaultBackend: {service: {name: a, port: {number: 80}}}"
    named: "defaultBackend: {service: {name: a, port: {name: web}}}"
    resource: "defaultBackend: {resource: {kind: Bucket, name: a}}"
    rules: "rules: [{host: example.com}], tls: [{secretName: a}]"
- name: network-policy
  manifest: "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, spec: {HOLE}}"
  variants:
    all: "podSelector: {}"
    some: "podSelector: {matchLabels: {a: b}}, ingress: [{}]"
    egress: "podSelector: {}, egress: [{ports: [{port: 53}]}]"
    typed: "podSelector: {}, policyTypes: [Egress], egress: []"
- name: budget
  manifest: "{apiVersion: policy/v1, kind: PodDisruptionBudget, spec: {HOLE}}"
  variants:
    none: ""
    least: "minAvailable: 1, selector: {matchLabels: {a: b}}"
    most: "maxUnavailable: 1, selector: {}"
- name: autoscaler
  manifest: "{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, spec: {maxReplicas: 5, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}, HOLE}}"
  variants:
    none: ""
    memory: "minReplicas: 2, metrics: [{type: Resource, resource: {name: memory, target: {type: Utilization, averageUtilization: 50}}}]"
    slow: "behavior: {scaleDown: {stabilizationWindowSeconds: 60}}"
    emptied: "behavior: {scaleDown: {}}, metrics: []"
- name: quota
  manifest: "{apiVersion: v1, kind: ResourceQuota, spec: {HOLE}}"
  variants:
    none: ""
    pods: "hard: {pods: 5}"
    emptied: "hard: {}"
- name: storage-class
  manifest: "{apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: example.com/a, HOLE}"
  variants:
    none: ""
    growing: "allowVolumeExpansion: true, mountOptions: [ro]"
    retained: "reclaimPolicy: Retain"
- name: custom-objects
  manifest: &custom "{apiVersion: fresh.test/v1, kind: App, HOLE}"
  variants:
    none: ""
    bare: "spec: {}"
    heal: "spec: {sync: {auto: {heal: true}}, retry: {limit: 3}}"
    auto: "spec: {sync: {auto: {}}, retry: {}}"
    sync: "spec: {sync: {}, retry: {limit: 5, pause: 1s}}"
    git: "spec: {source: {git: {url: a}}, maybe: {a: b}}"
    chart: "spec: {source: {chart: {name: a}}, maybe: {}}"
    any-chart: "spec: {source: {chart: {}}}"
    unset: "spec: {maybe: null}"
- name: custom-collections
  manifest: *custom
  variants:
    none: "spec: {size: 1}"
    full: "spec: {tags: {a: b}, groups: {a: {size: 1}}, args: [a], zones: [a], ports: [{name: a, port: 1, tls: {secret: a}}], values: {a: {b: 1}}}"
    other: "spec: {tags: {c: d}, groups: {b: {size: 1}}, args: [b], zones: [b], ports: [{name: a, port: 2}], values: {a: {c: [1]}}}"
    hollow: "spec: {groups: {a: {}}, ports: [{name: a, port: 1, tls: {}}], values: {a: {}}}"
    emptied: "spec: {tags: {}, groups: {}, args: [], zones: [], ports: [], values: {}}"
    east: "spec: {region: east, tags: {a: b}}"
    west: "spec: {region: west, tags: {}}"
