# Generated from operator/api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: denypages.berth.dev
spec:
  group: berth.dev
  scope: Cluster
  names:
    kind: DenyPage
    plural: denypages
    shortNames:
      - dpage
    categories:
      - berth
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - name: Pool
          type: string
          jsonPath: .spec.pool
        - name: ConfigMap
          type: string
          jsonPath: .spec.configMap
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                pool:
                  type: string
                  maxLength: 253
                  description: The pool.
                configMap:
                  type: string
                  maxLength: 253
                  description: The ConfigMap that the ranges are from. Without one, they are the pool's deniedRanges.
                ranges:
                  type: array
                  items:
                    type: string
                  description: Up to 1,000 CIDRs.
              required:
                - pool
                - ranges
              description: Written by the controller.
              x-kubernetes-map-type: atomic
          required:
            - spec
          description: A DenyPage has some of the clients that a pool denies, as the controller last accepted them.
