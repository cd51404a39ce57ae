# Stand-ins with the names and scopes of Cilium's kinds, and of the kinds in docs/heartbeat.md.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: ciliumidentities.cilium.io}
spec:
  group: cilium.io
  scope: Cluster
  names: {kind: CiliumIdentity, plural: ciliumidentities}
  versions:
    - name: v2
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: ciliumendpoints.cilium.io}
spec:
  group: cilium.io
  scope: Namespaced
  names: {kind: CiliumEndpoint, plural: ciliumendpoints}
  versions:
    - name: v2
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: ciliumendpointslices.cilium.io}
spec:
  group: cilium.io
  scope: Cluster
  names: {kind: CiliumEndpointSlice, plural: ciliumendpointslices}
  versions:
    - name: v2alpha1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: pools.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Pool, plural: pools}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: poolleases.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: PoolLease, plural: poolleases}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object}}
