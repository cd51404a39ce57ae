apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: databases.example.tenure.dev}
spec:
  group: example.tenure.dev
  scope: Namespaced
  names: {kind: Database, listKind: DatabaseList, plural: databases, singular: database}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Database, type: string, jsonPath: .spec.name}
        - {name: State, type: string, jsonPath: ".status.conditions[0].reason"}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [name, owner]
              properties:
                name: {type: string, minLength: 1, maxLength: 63}
                owner: {type: string, minLength: 1, maxLength: 63}
            status:
              type: object
              properties:
                conditions:
                  type: array
                  items:
                    type: object
                    required: [type, status, reason, message, lastTransitionTime]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer}
                      lastTransitionTime: {type: string, format: date-time}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: postgres-operator}
rules:
  - apiGroups: [example.tenure.dev]
    resources: [databases]
    verbs: [get, list, watch, patch]
  - apiGroups: [example.tenure.dev]
    resources: [databases/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, update]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
