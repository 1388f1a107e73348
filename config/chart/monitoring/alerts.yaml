groups:
  - name: berth-services
    interval: 15s
    rules:
      - alert: BerthServiceDown
        expr: max by (namespace, claim) (berth_claim_ready{reason!~"Disabled|Reserved"}) == 0
        for: 45s
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.namespace }}/{{ $labels.claim }} cannot serve.'
          description: 'It has no address, no holder or no ready pod. berth status -n {{ $labels.namespace }} gives the cause.'
      - alert: BerthConnectionsUnanswered
        expr: >-
          (sum by (namespace, claim, port, protocol) (increase(berth_claim_unanswered_total[2m])) > 3)
          / sum by (namespace, claim, port, protocol) (increase(berth_claim_connections_total[2m])) > 0.05
        for: 15s
        labels: { severity: critical }
        annotations:
          summary: 'The pods of {{ $labels.namespace }}/{{ $labels.claim }} refuse connections to port {{ $labels.port }}, or do not answer them.'
          description: 'berth explain -n {{ $labels.namespace }} lbc/{{ $labels.claim }} names the pods and their port.'
      - alert: BerthPodNotAnswering
        expr: max by (namespace, claim, pod, node, reason) (berth_claim_backend_fault) > 0
        for: 30s
        labels: { severity: warning }
        annotations:
          summary: 'The ready pod {{ $labels.pod }} of {{ $labels.namespace }}/{{ $labels.claim }}, on {{ $labels.node }}, takes no connection: {{ $labels.reason }}.'
          description: 'berth explain node/{{ $labels.node }} gives the cause.'
      - alert: BerthAllClientsDropped
        expr: >-
          sum by (namespace, claim, reason) (increase(berth_claim_drops_total{reason=~"source_range|not_forwarded"}[1m15s])) > 10
          unless on (namespace, claim) sum by (namespace, claim) (increase(berth_claim_packets_total{direction="in"}[1m15s])) > 0
        labels: { severity: warning }
        annotations:
          summary: 'Every packet for {{ $labels.namespace }}/{{ $labels.claim }} is dropped: {{ $labels.reason }}.'
          description: 'berth explain -n {{ $labels.namespace }} lbc/{{ $labels.claim }} names the clients.'
      - alert: BerthNodeSilent
        expr: max by (node) (berth_node_unavailable{reason="NodeSilent"}) > 0
        for: 30s
        labels: { severity: warning }
        annotations:
          summary: 'Node {{ $labels.node }} does not answer.'
          description: 'berth explain node/{{ $labels.node }} says which Services have pods there.'
  - name: berth
    rules:
      - alert: BerthNoLeader
        expr: absent(berth_leader == 1)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: 'No Berth controller leads.'
          description: 'New Services get no address. Existing ones keep serving and failing over.'
      - alert: BerthAgentGone
        expr: max(berth_agents{state="gone"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'A node has lost its Berth agent.'
          description: 'It holds no address and stands by for none. berth doctor names it.'
      - alert: BerthNodeLeftDrained
        expr: max by (node) (berth_node_unavailable{reason="Drained"}) > 0
        for: 6h
        labels: { severity: warning }
        annotations:
          summary: 'Node {{ $labels.node }} has been drained for hours.'
          description: 'It holds no address and stands by for none. Run berth undrain {{ $labels.node }}.'
      - alert: BerthPoolNearlyFull
        expr: max by (pool, family) (berth_pool_addresses{state="used"}) / sum by (pool, family) (max by (pool, family, state) (berth_pool_addresses)) > 0.9 and on (pool, family) berth_pool_addresses{state="free"}
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: 'Pool {{ $labels.pool }} has used over 90% of its {{ $labels.family }} addresses.'
          description: 'Add addresses before Services have to wait.'
      - alert: BerthClaimsNotReady
        expr: max by (reason) (berth_claims{ready="false", reason!~"NoEndpoints|Disabled"}) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: 'Claims are not Ready: {{ $labels.reason }}.'
          description: 'berth status -A lists them, and berth explain gives the cause.'
      - alert: BerthFailovers
        expr: sum(changes(berth_failovers_total[30m])) > 3
        labels: { severity: warning }
        annotations:
          summary: 'Addresses keep failing over.'
          description: "Look for a flapping link or a paused machine, or raise the pool's failoverAfter."
      - alert: BerthConflicts
        expr: sum(changes(berth_conflicts_total[30m])) > 3
        labels: { severity: warning }
        annotations:
          summary: 'Two nodes keep holding one address.'
          description: 'The nodes lose sight of each other. Look at the switch between them.'
      - alert: BerthAddressContested
        expr: sum by (mac) (berth_addresses_contested) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: 'The machine {{ $labels.mac }} answers for an address that Berth holds.'
          description: 'It may draw clients away. The condition Uncontested of the VipBinding names the address.'
      - alert: BerthRepairs
        expr: sum by (what) (changes(berth_repairs_total[30m])) > 3
        labels: { severity: warning }
        annotations:
          summary: "Something keeps removing Berth's {{ $labels.what }}."
          description: 'Look for a network manager or a firewall service on the nodes.'
      - alert: BerthCacheStale
        expr: max by (instance) (berth_cache_age_seconds) > 120
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.instance }} has lost the API server.'
          description: 'It serves what it last knew, and learns of no change.'
      - alert: BerthReconcileErrors
        expr: sum by (queue) (rate(berth_reconcile_errors_total[5m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: 'Work in the queue {{ $labels.queue }} keeps failing.'
          description: 'The log gives the cause, and berth doctor finds a missing permission.'
      - alert: BerthSourcePortsExhausted
        expr: increase(berth_egress_drops_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: 'Some pods have run out of source ports for egress.'
          description: "The Service's Events name the destination."
      - alert: BerthLimitsOverflow
        expr: increase(berth_limit_overflows_total[5m]) > 0
        labels: { severity: warning }
        annotations:
          summary: 'A node has more clients than its connection limits can track.'
          description: 'New clients are served, and not limited. berth top shows which Service is flooded.'
      - alert: BerthBgpSessionDown
        expr: sum by (peer) (berth_bgp_sessions{state="Down"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'Some nodes have no session with BgpPeer {{ $labels.peer }}.'
          description: 'kubectl get bgppeers gives the nodes and the cause.'
      - alert: BerthBgpPeerDown
        expr: sum by (peer) (berth_bgp_sessions) unless sum by (peer) (berth_bgp_sessions{state="Established"})
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: 'No node has a session with BgpPeer {{ $labels.peer }}.'
          description: 'That router has no route to any address of the cluster.'
      - alert: BerthBgpSessionFlapping
        expr: max by (peer, node) (increase(berth_bgp_session_flaps_total[30m])) > 3
        labels: { severity: warning }
        annotations:
          summary: 'The session of {{ $labels.node }} with BgpPeer {{ $labels.peer }} keeps going down.'
          description: 'berth status shows how long it has been up.'
      - alert: BerthBfdDown
        expr: sum by (peer) (berth_bgp_sessions{state="Established", bfd!~"Up|Off"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'Some sessions with BgpPeer {{ $labels.peer }} run without BFD.'
          description: 'The router would notice a dead node only after the hold time.'
