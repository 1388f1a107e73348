# Cases for `promtool test rules`.
rule_files: [../../config/chart/monitoring/alerts.yaml]
tests:
  - name: a healthy cluster, after one failover
    interval: 1m
    input_series:
      - { series: 'berth_leader{instance="a"}', values: 1x30 }
      - { series: 'berth_leader{instance="b"}', values: 0x30 }
      - { series: 'berth_agents{state="gone"}', values: 0x30 }
      - { series: 'berth_pool_addresses{pool="lan",family="IPv4",state="used"}', values: 5x30 }
      - { series: 'berth_pool_addresses{pool="lan",family="IPv4",state="free"}', values: 5x30 }
      - { series: 'berth_pool_addresses{pool="netbox",family="IPv4",state="used"}', values: 5x30 }
      - { series: 'berth_claims{ready="false",reason="NoEndpoints"}', values: 3x30 }
      - { series: 'berth_failovers_total{instance="n2"}', values: 0x10 250x20 }
      - { series: 'berth_cache_age_seconds{instance="n2"}', values: 29x30 }
      - { series: 'berth_bgp_sessions{peer="a",state="Established",bfd="Up"}', values: 3x30 }
      - { series: 'berth_bgp_sessions{peer="b",state="Established",bfd="Off"}', values: 3x30 }
      - { series: 'berth_bgp_session_flaps_total{peer="a",node="n1"}', values: 0x10 1x20 }
      - { series: 'berth_claim_ready{namespace="shop",claim="web",reason="Serving"}', values: 1x30 }
      - { series: 'berth_claim_ready{namespace="shop",claim="off",reason="Disabled"}', values: 0x30 }
      - { series: 'berth_claim_ready{namespace="play",claim="idle.set",reason="Reserved"}', values: 0x30 }
      - { series: 'berth_claim_ready{namespace="play",claim="arena.set",reason="Serving"}', values: 1x30 }
      - { series: 'berth_claim_ready{namespace="play",claim="arena.set",reason="NoEndpoints"}', values: 0x30 }
      - { series: 'berth_claim_connections_total{namespace="shop",claim="web"}', values: 0+1000x30 }
      - { series: 'berth_claim_unanswered_total{namespace="shop",claim="web",pod="a"}', values: 0+10x30 }
      - { series: 'berth_claim_packets_total{namespace="shop",claim="web",direction="in"}', values: 0+9000x30 }
      - { series: 'berth_claim_drops_total{namespace="shop",claim="web",reason="source_range"}', values: 0+500x30 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 25m, exp_samples: [] }

  - name: everything wrong
    interval: 1m
    input_series:
      - { series: 'berth_leader{instance="a"}', values: 0x30 }
      - { series: 'berth_agents{state="gone"}', values: 1x30 }
      - { series: 'berth_pool_addresses{pool="lan",family="IPv4",state="used"}', values: 19x30 }
      - { series: 'berth_pool_addresses{pool="lan",family="IPv4",state="free"}', values: 1x30 }
      - { series: 'berth_claims{ready="false",reason="ForeignMAC"}', values: 1x30 }
      - { series: 'berth_failovers_total{instance="n2"}', values: 0+1x30 }
      - { series: 'berth_conflicts_total{instance="n2"}', values: 0+1x30 }
      - { series: 'berth_addresses_contested{mac="02:00:00:00:00:aa"}', values: 1x30 }
      - { series: 'berth_repairs_total{what="rules"}', values: 0+1x30 }
      - { series: 'berth_cache_age_seconds{instance="n2"}', values: 0+60x30 }
      - { series: 'berth_reconcile_errors_total{queue="claims"}', values: 0+6x30 }
      - { series: 'berth_egress_drops_total{instance="n2"}', values: 0+1x30 }
      - { series: 'berth_limit_overflows_total{instance="n2"}', values: 0+1x30 }
      - { series: 'berth_bgp_sessions{peer="a",state="Down",bfd="Off"}', values: 3x30 }
      - { series: 'berth_bgp_sessions{peer="b",state="Established",bfd="Init"}', values: 3x30 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - { labels: '{alertname="BerthNoLeader"}', value: 1 }
          - { labels: '{alertname="BerthAgentGone"}', value: 1 }
          - { labels: '{alertname="BerthPoolNearlyFull"}', value: 1 }
          - { labels: '{alertname="BerthClaimsNotReady"}', value: 1 }
          - { labels: '{alertname="BerthFailovers"}', value: 1 }
          - { labels: '{alertname="BerthConflicts"}', value: 1 }
          - { labels: '{alertname="BerthAddressContested"}', value: 1 }
          - { labels: '{alertname="BerthRepairs"}', value: 1 }
          - { labels: '{alertname="BerthLimitsOverflow"}', value: 1 }
          - { labels: '{alertname="BerthCacheStale"}', value: 1 }
          - { labels: '{alertname="BerthReconcileErrors"}', value: 1 }
          - { labels: '{alertname="BerthSourcePortsExhausted"}', value: 1 }
          - { labels: '{alertname="BerthBgpSessionDown"}', value: 1 }
          - { labels: '{alertname="BerthBgpPeerDown"}', value: 1 }
          - { labels: '{alertname="BerthBfdDown"}', value: 1 }

  - name: a Service whose reason changes while it is down
    interval: 30s
    input_series:
      - { series: 'berth_leader', values: 1x9 }
      - { series: 'berth_claim_ready{namespace="shop",claim="web",reason="NoEndpoints"}', values: 0 stale }
      - { series: 'berth_claim_ready{namespace="shop",claim="web",reason="Programming"}', values: _ 0x8 }
    promql_expr_test:
      - expr: count by (alertname, namespace, claim) (ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples: [{ labels: '{alertname="BerthServiceDown",namespace="shop",claim="web"}', value: 1 }]

  - name: a forgotten drain, and a session that flaps
    interval: 5m
    input_series:
      - { series: 'berth_leader', values: 1x80 }
      - { series: 'berth_node_unavailable{node="n1",reason="Drained"}', values: 1x80 }
      - { series: 'berth_bgp_session_flaps_total{peer="a",node="n2"}', values: 0+1x80 }
    promql_expr_test:
      - expr: count by (alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 6h10m
        exp_samples:
          - { labels: '{alertname="BerthNodeLeftDrained",node="n1"}', value: 1 }
          - { labels: '{alertname="BerthBgpSessionFlapping",node="n2"}', value: 1 }
