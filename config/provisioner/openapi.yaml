openapi: 3.0.3
info:
  title: Berth provisioner
  version: '1'
  description: >-
    What a server must do to be the source of a VipPool. Berth makes one call at a time for each pool, waits 10 s for a
    reply of at most 4 MiB, and follows no redirect. It retries 401, 403, 429 and 5xx with backoff, and obeys Retry-After.
security: [{ token: [] }, {}]
paths:
  /v1/addresses:
    post:
      operationId: reserve
      description: A key that already has a record returns that record, updated to this request. A release forgets the key.
      requestBody: { $ref: '#/components/requestBodies/Request' }
      responses:
        '200': { $ref: '#/components/responses/Record' }
        '201': { $ref: '#/components/responses/Record' }
        '409': { description: 'No address is free, or the requested one is taken.' }
        '422': { description: 'This provisioner does not serve the family, or the requested address.' }
    get:
      operationId: list
      description: Every record of a cluster. Berth releases those that it has no use for, and reports those that are missing.
      parameters:
        - { name: cluster, in: query, required: true, schema: { type: string } }
        - { name: cursor, in: query, description: The last page's next., schema: { type: string } }
      responses:
        '200':
          description: A page.
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties:
                  items:
                    type: array
                    items:
                      allOf:
                        - $ref: '#/components/schemas/Record'
                        - { type: object, required: [key], properties: { key: { type: string } } }
                  next: { type: string, nullable: true, description: Absent on the last page. }
  /v1/addresses/{id}:
    parameters:
      - { name: id, in: path, required: true, schema: { type: string } }
    put:
      operationId: update
      description: Sent when the owner, the ports or the source ranges change. The address must stay.
      requestBody: { $ref: '#/components/requestBodies/Request' }
      responses:
        '200': { $ref: '#/components/responses/Record' }
        '404': { description: There is no such record. }
    delete:
      operationId: release
      responses:
        '204': { description: Released. }
        '404': { description: 'There is no such record, which counts as released.' }
components:
  securitySchemes:
    token: { type: http, scheme: bearer }
  requestBodies:
    Request:
      required: true
      content:
        application/json:
          schema: { $ref: '#/components/schemas/Request' }
  responses:
    Record:
      description: The record.
      content:
        application/json:
          schema: { $ref: '#/components/schemas/Record' }
  schemas:
    Request:
      type: object
      required: [key, cluster, namespace, name, family, ports]
      properties:
        key: { type: string, maxLength: 100, description: The idempotency key. }
        cluster: { type: string }
        namespace: { type: string, description: Empty for an address that pods share. }
        name: { type: string, description: 'The Service or claim that owns the address, or pods.' }
        family: { type: string, enum: [IPv4, IPv6] }
        address:
          { type: string, description: 'The requested address, if any. In an update, the address of the record.' }
        ports:
          type: array
          description: The ports of all who share the address.
          items:
            type: object
            required: [protocol, port]
            properties:
              protocol: { type: string, enum: [TCP, UDP, SCTP] }
              port: { type: integer }
              endPort: { type: integer, description: The last port of a range. }
        sourceRanges:
          type: array
          description: The CIDRs that any of them admits. Absent admits all, and empty admits none.
          items: { type: string }
    Record:
      type: object
      required: [id, address]
      properties:
        id: { type: string, pattern: '^\w[\w.:/@-]{0,199}$' }
        address: { type: string, description: 'Plain, or in CIDR form to set the prefix length on the interface.' }
        node:
          {
            type: string,
            nullable: true,
            description: The node that must hold the address. It then does not fail over.,
          }
