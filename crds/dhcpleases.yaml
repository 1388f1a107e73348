# Generated from operator/api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: dhcpleases.berth.dev
spec:
  group: berth.dev
  scope: Cluster
  names:
    kind: DhcpLease
    plural: dhcpleases
    shortNames:
      - dhcpl
    categories:
      - berth
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Hostname
          type: string
          jsonPath: .spec.hostname
        - name: MAC
          type: string
          jsonPath: .spec.mac
        - name: Address
          type: string
          jsonPath: .status.bound.address
        - name: Expires
          type: string
          jsonPath: .status.bound.expiresAt
        - name: Failure
          type: string
          jsonPath: .status.failure
        - name: Pool
          type: string
          jsonPath: .spec.pool
          priority: 1
        - name: Node
          type: string
          jsonPath: .spec.node
          priority: 1
        - name: Server
          type: string
          jsonPath: .status.bound.server
          priority: 1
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
                key:
                  type: string
                  maxLength: 253
                  description: The key that the VipBinding's record has.
                mac:
                  type: string
                  pattern: ^([\da-f]{2}:){5}[\da-f]{2}$
                  description: The hardware address that the server sees. The client identifier is made of it.
                hostname:
                  type: string
                  maxLength: 63
                  description: The name that the server is told.
                address:
                  type: string
                  maxLength: 253
                  description: The only address that will do, if a claim names one.
                interface:
                  type: string
                  pattern: ^[\w.@-]{1,15}$
                  description: "The pool's interface. Default: that of the default route."
                node:
                  type: string
                  maxLength: 253
                  description: The node whose agent speaks with the server.
              required:
                - pool
                - key
                - mac
                - hostname
              description: The client, written by the controller.
            status:
              type: object
              properties:
                bound:
                  type: object
                  properties:
                    address:
                      type: string
                      maxLength: 253
                      description: The address.
                    server:
                      type: string
                      maxLength: 253
                      description: The server's identifier.
                    via:
                      type: string
                      pattern: ^([\da-f]{2}:){5}[\da-f]{2}$
                      description: The hardware address that its answer came from.
                    renewAt:
                      type: string
                      format: date-time
                      description: When the lease is renewed.
                    rebindAt:
                      type: string
                      format: date-time
                      description: From when on any server may extend or end it.
                    expiresAt:
                      type: string
                      format: date-time
                      description: When it ends.
                  required:
                    - address
                    - server
                    - via
                    - renewAt
                    - rebindAt
                    - expiresAt
                  description: The lease in force.
                failure:
                  type: string
                  description: Why the last attempt to get or renew a lease failed.
                lost:
                  type: object
                  properties:
                    address:
                      type: string
                      maxLength: 253
                      description: The address.
                    cause:
                      type: string
                      description: Why.
                  required:
                    - address
                    - cause
                  description: The last address that the client had or wanted, and may not use.
              description: What the server has granted, written by the node's agent.
          required:
            - spec
          description: A DhcpLease is one address of a DHCP pool. The controller makes it, and one agent keeps it renewed.
