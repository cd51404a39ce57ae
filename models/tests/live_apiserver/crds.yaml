apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
        scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.seen}
      selectableFields: [{jsonPath: .spec.colour}]
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                size: {type: integer, minimum: 0}
                colour: {type: string, enum: [red, blue], default: red}
                note: {type: string, nullable: true, maxLength: 3, pattern: "^[a-z]*$"}
                port: {x-kubernetes-int-or-string: true}
                args: {type: array, items: {type: string}}
                tags: {type: array, items: {type: string}, x-kubernetes-list-type: set}
                settings: {type: object, additionalProperties: {type: string}}
                selector:
                  type: object
                  additionalProperties: {type: string}
                  x-kubernetes-map-type: atomic
                limits:
                  type: object
                  properties:
                    low: {type: integer, default: 1}
                    high: {type: integer}
                parts:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name]
                    properties:
                      name: {type: string}
                      weight: {type: integer}
                      shape: {type: string, default: round}
                extra: {type: object, x-kubernetes-preserve-unknown-fields: true}
            status:
              type: object
              properties:
                seen: {type: integer}
                phase: {type: string}
---
# No schema to speak of, no status subresource, and two versions.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Gadget, plural: gadgets}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
    - name: v2
      served: true
      storage: false
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
