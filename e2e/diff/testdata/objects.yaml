# The manifests that the differential test mutates.
apiVersion: apps/v1
kind: Deployment
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1}}
  template: {metadata: {labels: {app: web}}, spec: POD}
---
apiVersion: apps/v1
kind: Deployment
spec:
  selector: {matchLabels: {app: web}}
  strategy: {type: Recreate}
  template: {metadata: {labels: {app: web}}, spec: POD}
---
apiVersion: apps/v1
kind: StatefulSet
spec:
  serviceName: web
  selector: {matchLabels: {app: web}}
  updateStrategy: {type: RollingUpdate}
  template: {metadata: {labels: {app: web}}, spec: POD}
  volumeClaimTemplates:
  - {metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
---
apiVersion: apps/v1
kind: DaemonSet
spec:
  selector: {matchLabels: {app: web}}
  updateStrategy: {rollingUpdate: {maxUnavailable: 10%}}
  template: {metadata: {labels: {app: web}}, spec: POD}
---
apiVersion: apps/v1
kind: ReplicaSet
spec:
  replicas: 0
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: POD}
---
apiVersion: v1
kind: ReplicationController
spec:
  template: {metadata: {labels: {app: web}}, spec: POD}
---
apiVersion: v1
kind: PodTemplate
template: {metadata: {labels: {app: web}}, spec: POD}
---
apiVersion: v1
kind: Pod
spec: POD
---
apiVersion: batch/v1
kind: Job
spec:
  parallelism: 1
  ttlSecondsAfterFinished: 0
  template: {spec: {restartPolicy: Never, containers: [{name: main, image: job}]}}
---
apiVersion: batch/v1
kind: CronJob
spec:
  schedule: "0 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 6
      podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}]}
      template: {spec: {restartPolicy: Never, containers: [{name: main, image: job}]}}
---
apiVersion: v1
kind: Service
spec:
  selector: {app: web}
  ports: [{name: a, port: 80}, {name: b, port: 53, protocol: UDP, targetPort: dns}]
---
apiVersion: v1
kind: Service
spec:
  type: LoadBalancer
  externalTrafficPolicy: Local
  sessionAffinity: ClientIP
  ports: [{name: a, port: 80, targetPort: 8080}, {name: b, port: 443}]
---
apiVersion: v1
kind: Service
spec: {type: NodePort, ipFamilyPolicy: PreferDualStack, ports: [{port: 80}]}
---
apiVersion: v1
kind: Service
spec: {clusterIP: None, publishNotReadyAddresses: true}
---
apiVersion: v1
kind: Service
spec: {type: ExternalName, externalName: a.example.com}
---
apiVersion: v1
kind: ConfigMap
data: {a: "1", b.c: "", cpu: 1000m}
binaryData: {blob: b25l}
---
apiVersion: v1
kind: Secret
data: {a: b25l, empty: ""}
stringData: {b: two}
---
apiVersion: v1
kind: ServiceAccount
automountServiceAccountToken: false
secrets: [{name: one}, {name: two}]
imagePullSecrets: [{name: one}]
---
apiVersion: v1
kind: Namespace
spec: {finalizers: [kubernetes]}
---
apiVersion: v1
kind: Node
spec: {unschedulable: true, taints: [{key: a, effect: NoSchedule}]}
---
apiVersion: v1
kind: Endpoints
subsets: [{addresses: [{ip: 192.0.2.1}, {ip: 192.0.2.2}], ports: [{port: 80}]}]
---
apiVersion: v1
kind: LimitRange
spec:
  limits: [{type: Container, max: {cpu: 2}, min: {memory: 1Mi}, default: {memory: 1Gi}}, {type: Pod, max: {cpu: 8}}]
---
apiVersion: v1
kind: ResourceQuota
spec: {hard: {cpu: 1000, memory: 200Gi}, scopes: [NotTerminating]}
---
apiVersion: v1
kind: PersistentVolume
spec:
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Gi}
  csi: {driver: disk.example.com, volumeHandle: one}
  claimRef: {name: a, namespace: b}
---
apiVersion: v1
kind: PersistentVolumeClaim
spec: {accessModes: [ReadWriteOnce], storageClassName: "", resources: {requests: {storage: 1Gi}}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
spec:
  podSelector: {matchLabels: {app: web}}
  ingress:
  - from: [{namespaceSelector: {}, podSelector: {matchLabels: {a: b}}}, {ipBlock: {cidr: 192.0.2.0/24}}]
    ports: [{port: 80}, {port: 53, protocol: UDP}]
  egress: [{}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
spec:
  tls: [{hosts: [a.example.com]}]
  defaultBackend: {service: {name: a, port: {name: http}}}
  rules: [{host: a.example.com, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: a, port: {number: 80}}}}]}}]
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
spec: {controller: example.com/a, parameters: {kind: A, name: a}}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
addressType: IPv4
endpoints: [{addresses: [192.0.2.1], conditions: {ready: true}}]
ports: [{port: 80}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
spec: {maxUnavailable: 1, selector: {}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  maxReplicas: 5
  metrics: [{type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: 1Gi}}}]
  behavior: {scaleDown: {stabilizationWindowSeconds: 60}}
---
apiVersion: autoscaling/v1
kind: HorizontalPodAutoscaler
spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 5, targetCPUUtilizationPercentage: 80}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
rules: [{apiGroups: [""], resources: [pods], verbs: [get, list]}, {apiGroups: [apps], resources: [deployments], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
aggregationRule: {clusterRoleSelectors: [{matchLabels: {a: b}}]}
rules: [{nonResourceURLs: [/x], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
roleRef: {kind: Role, name: a}
subjects: [{kind: User, name: a}, {kind: ServiceAccount, name: b, namespace: c}]
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
provisioner: disk.example.com
parameters: {a: b}
mountOptions: [ro]
allowVolumeExpansion: false
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
spec: {podInfoOnMount: true, tokenRequests: [{audience: ""}]}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
value: 0
description: none
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
handler: a
overhead: {podFixed: {cpu: 250m}}
scheduling: {nodeSelector: {a: b}}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
spec: {holderIdentity: a, leaseDurationSeconds: 15, renewTime: "2020-01-02T03:04:05.000000Z"}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
spec: {type: Limited, limited: {nominalConcurrencyShares: 0, limitResponse: {type: Queue, queuing: {queues: 16}}}}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
spec:
  selectors: [{cel: {expression: "true"}}]
  config: [{opaque: {driver: a.example.com, parameters: {a: [], b: {c: 1}}}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
webhooks:
- name: a.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {service: {name: hook, namespace: none}, caBundle: b25l}
  rules: [{apiGroups: [nothing.example.com], apiVersions: [v1], operations: [CREATE], resources: [nothings]}]
- name: b.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  timeoutSeconds: 3
  clientConfig: {url: "https://127.0.0.1:1/unused"}
  objectSelector: {matchLabels: {never: matches}}
  matchConditions: [{name: never, expression: "false"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
webhooks:
- name: a.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {service: {name: hook, namespace: none}, caBundle: b25l}
  rules: [{apiGroups: [nothing.example.com], apiVersions: [v1], operations: [CREATE], resources: [nothings]}]
- name: b.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  timeoutSeconds: 3
  clientConfig: {url: "https://127.0.0.1:1/unused"}
  objectSelector: {matchLabels: {never: matches}}
  matchConditions: [{name: never, expression: "false"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
spec:
  matchConstraints: {resourceRules: [{apiGroups: [nothing.example.com], apiVersions: [v1], operations: [CREATE], resources: [nothings]}]}
  validations: [{expression: "true"}]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
spec:
  scope: Namespaced
  names: {kind: Thing, plural: things}
  versions:
  - name: v1
    served: false
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns: [{name: Size, type: integer, jsonPath: .size}]
    schema:
      openAPIV3Schema:
        type: object
        properties:
          size: {type: integer, minimum: 0, default: 0}
          names: {type: array, default: [], items: {type: string, nullable: false}}
          labels: {type: object, additionalProperties: {type: string}}
---
apiVersion: diff.example.com/v1
kind: Widget
spec:
  owner: web
  size: 0
  ratio: 0.5
  memory: 1Gi
  notBefore: "2020-01-02T03:04:05Z"
  args: [a, b]
  tags: [a, b, c]
  listeners: [{port: 80}, {port: 80, protocol: UDP, name: a}]
  routes: [{host: a, paths: [/]}, {weight: 2}]
  settings: {a: b, c: ""}
  selector: {a: b}
  backends: {a: {url: u}, b: {}}
  ref: {name: a}
  selfSigned: {}
  maybeNote: null
  values: {a: {b: 1, c: [1, {d: 2}]}, e: {}}
  embedded: {apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {a: b}}, data: {a: b}}
---
apiVersion: diff.example.com/v1
kind: Widget
spec: {owner: web}
---
apiVersion: diff.example.com/v1
kind: Gadget
spec: {owner: web, enabled: false, tier: null, zones: [], retry: {}}
status: {phase: a}
---
apiVersion: diff.example.com/v1
kind: Gadget
spec: {mode: auto, limits: {burst: 10}, retry: {attempts: 1}}
