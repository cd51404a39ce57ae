# One object of each kind that controllers commonly write. `edit` is a merge patch for it.
- path: pods
  object:
    apiVersion: v1
    kind: Pod
    spec: &pod
      serviceAccountName: web
      hostNetwork: false
      volumes: [{name: a}, {name: b, configMap: {name: b}}, {name: c, secret: {secretName: c}}]
      containers:
        - name: web
          image: registry.example.com:5000/web
          env: [{name: A, value: ""}, {name: B, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
          resources: {limits: {cpu: 0.25, memory: 1.5Gi}, requests: {cpu: 100m}}
          readinessProbe: {httpGet: {port: 80}, initialDelaySeconds: 0}
          volumeMounts: [{name: a, mountPath: /a, readOnly: false}]
  edit: {spec: {activeDeadlineSeconds: 5}}
- path: pods
  object: {apiVersion: v1, kind: Pod, spec: {nodeName: node, containers: [{name: a, image: "a:1"}]}}
  edit: {spec: {containers: [{name: a, image: "a:1", command: [other]}]}}
- path: statefulsets
  object:
    apiVersion: apps/v1
    kind: StatefulSet
    spec:
      serviceName: web
      selector: &selector {matchLabels: {app: web}}
      template: &template {metadata: {labels: {app: web}}, spec: *pod}
      volumeClaimTemplates:
        - metadata: {name: data}
          spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1000M}}}
  edit: {spec: {serviceName: other}}
- path: daemonsets
  object: {apiVersion: apps/v1, kind: DaemonSet, spec: {selector: *selector, template: *template}}
  edit: {spec: {minReadySeconds: 1}}
- path: replicasets
  object: {apiVersion: apps/v1, kind: ReplicaSet, spec: {selector: *selector, template: *template}}
  edit: {spec: {replicas: 0}}
- path: jobs
  object:
    apiVersion: batch/v1
    kind: Job
    spec: &job
      template: {metadata: {labels: {a: b}}, spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}
  edit: {spec: {template: {spec: {restartPolicy: OnFailure}}}}
- path: cronjobs
  object: {apiVersion: batch/v1, kind: CronJob, spec: {schedule: "@daily", jobTemplate: {spec: *job}}}
  edit: {spec: {suspend: true}}
- path: services
  object: {apiVersion: v1, kind: Service, spec: {selector: {app: web}, ports: [{port: 80}]}}
  edit: {spec: {type: NodePort}}
- path: services
  object: {apiVersion: v1, kind: Service, spec: {clusterIP: None, selector: {app: web}}}
  edit: {spec: {selector: {app: other}}}
- path: services
  object: {apiVersion: v1, kind: Service, spec: {type: LoadBalancer, ports: [{port: 80, targetPort: http}]}}
  edit: {spec: {type: ClusterIP}}
- path: persistentvolumeclaims
  object:
    {apiVersion: v1, kind: PersistentVolumeClaim,
     spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
  edit: {spec: {accessModes: [ReadWriteMany]}}
- path: serviceaccounts
  object: {apiVersion: v1, kind: ServiceAccount, automountServiceAccountToken: false}
  edit: {imagePullSecrets: [{name: a}]}
- path: endpoints
  object: {apiVersion: v1, kind: Endpoints, subsets: [{addresses: [{ip: 192.0.2.1}], ports: [{port: 80}]}]}
  edit: {subsets: null}
- path: endpointslices
  object:
    {apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4,
     endpoints: [{addresses: [192.0.2.1]}], ports: [{port: 80}]}
  edit: {metadata: {labels: {a: b}}}
- path: resourcequotas
  object: {apiVersion: v1, kind: ResourceQuota, spec: {hard: {count/limitranges: 2000}}}
  edit: {spec: {hard: {count/limitranges: 3}}}
- path: leases
  object: {apiVersion: coordination.k8s.io/v1, kind: Lease, spec: {holderIdentity: a, leaseTransitions: 0}}
  edit: {spec: {holderIdentity: ""}}
- path: events
  object:
    {apiVersion: v1, kind: Event, reason: Painted, type: Normal, count: 1,
     involvedObject: {kind: Pod, name: a, namespace: $namespace}}
  edit: {count: 2}
- path: events
  object:
    {apiVersion: events.k8s.io/v1, kind: Event, reason: Painted, type: Normal, action: Paint, note: Red,
     eventTime: "2026-01-01T00:00:00.000000Z", reportingController: a, reportingInstance: a,
     regarding: {kind: Pod, name: a, namespace: $namespace}}
  edit: {series: {count: 2, lastObservedTime: "2026-01-01T00:00:01.000000Z"}}
- path: ingresses
  object:
    apiVersion: networking.k8s.io/v1
    kind: Ingress
    spec: {rules: [{http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: a, port: {number: 80}}}}]}}]}
  edit: {spec: {ingressClassName: a}}
- path: networkpolicies
  object: {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, spec: {egress: [{ports: [{port: 53}]}]}}
  edit: {spec: {podSelector: *selector}}
- path: poddisruptionbudgets
  object: {apiVersion: policy/v1, kind: PodDisruptionBudget, spec: {maxUnavailable: 0, selector: *selector}}
  edit: {spec: {maxUnavailable: 50%}}
- path: horizontalpodautoscalers
  object:
    {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler,
     spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}}}
  edit: {spec: {maxReplicas: 3}}
- path: roles
  object:
    {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}
  edit: {rules: [{apiGroups: [""], resources: [pods], verbs: [list]}]}
- path: rolebindings
  object:
    {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, roleRef: {kind: Role, name: a},
     subjects: [{kind: User, name: a}, {kind: ServiceAccount, name: a}]}
  edit: {roleRef: {name: b}}
- path: /clusterroles
  object: {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole}
  edit: {rules: [{nonResourceURLs: [/a], verbs: [get]}]}
- path: /namespaces
  object: {apiVersion: v1, kind: Namespace}
  edit: {spec: {finalizers: []}}
- path: /nodes
  object: {apiVersion: v1, kind: Node, spec: {unschedulable: false}}
  edit: {spec: {unschedulable: true}}
- path: /persistentvolumes
  object:
    {apiVersion: v1, kind: PersistentVolume,
     spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /a}}}
  edit: {spec: {persistentVolumeReclaimPolicy: Delete}}
- path: /storageclasses
  object: {apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: example.com/disks}
  edit: {parameters: {a: b}}
